// A dataset to read, a store that looks remote and counts, and an order given as a list.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>

#include <mdsio/warning.h>
#include <mdsio/writer.h>

#include "reader/epoch/epoch_reader.h"
#include "tests/cpp/support/support.h"

namespace mdsio::test {

namespace fs = std::filesystem;

inline constexpr std::uint64_t kMiB = 1 << 20;

/// The text of sample `id`: 1,000 to 3,000 bytes.
std::string_view text_of(std::uint64_t id);

/// A folder behind a Store that does not say where it is.
class Remote final : public Store {
 public:
  explicit Remote(const fs::path& folder) : store_(Location(folder).open()) {}

  std::string url(std::string_view key = {}) const override { return "far://" + std::string(key); }
  std::optional<Object> get(std::string_view key, std::uint64_t limit) override {
    return store_->get(key, limit);
  }
  void read(std::string_view key, Range range, const ReadSink& sink) override;
  std::optional<ObjectInfo> stat(std::string_view key) override { return store_->stat(key); }
  std::vector<ObjectInfo> list(std::string_view) override { throw std::logic_error("list"); }
  std::optional<Version> create(std::string_view, const Payload&) override {
    throw std::logic_error("create");
  }
  std::optional<Version> replace(std::string_view, Bytes, const Version&) override {
    throw std::logic_error("replace");
  }
  void remove(std::string_view) override { throw std::logic_error("remove"); }

  std::atomic<std::uint64_t> requests = 0, bytes = 0;
  bool ignores_ranges = false;
  bool hides_missing = false;  ///< Answers as S3 does to a caller who may not list.
  /// Called before each stretch is passed on, with the bytes served so far.
  std::function<void(std::uint64_t)> on_bytes;

 private:
  std::shared_ptr<Store> store_;
};

/// Gives `refs` in batches. The ReadAhead is the shards of the next `window` and the next again.
class ListSource final : public SampleSource {
 public:
  ListSource(std::vector<SampleRef> refs, std::size_t batch_size, std::size_t window);
  bool next_batch(std::vector<SampleRef>& refs) override;
  ReadAhead read_ahead() override;

 private:
  std::vector<SampleRef> refs_;
  std::map<std::uint32_t, std::uint32_t> sizes_;  // Of the shards.
  std::size_t batch_size_, window_, at_ = 0;
};

class ReadTest : public ::testing::Test {
 protected:
  ReadTest();
  ~ReadTest() override;

  /// Writes samples with the columns `id` and `text`, and notes the dataset's shards.
  void write(std::uint64_t count, WriterOptions options, std::uint64_t first_id = 0);

  /// Makes the shards those of an older writer.
  void remove_checksums() const;
  StreamShards local_stream() const;
  StreamShards remote_stream() const;
  SampleReader local(ReadOptions options = {}) const {
    return {{local_stream()}, std::move(options)};
  }
  SampleReader remote(ReadOptions options = {}) const {
    return {{remote_stream()}, std::move(options)};
  }

  SampleRef ref(std::uint64_t index) const;
  /// All samples, shuffled within runs of `window`.
  std::vector<SampleRef> order(std::size_t window = SIZE_MAX) const;
  /// Iterates over `order(window)`, and throws a logic_error at a wrong sample.
  void read_epoch(const SampleReader& reader, std::size_t window = SIZE_MAX,
                  std::size_t processes = 1,
                  EpochReader::Output output = EpochReader::Output::kSamples) const;
  Footprint footprint(std::size_t window) const;
  static void check(const Sample& sample, std::uint64_t id);

  fs::path shard_path(std::size_t shard) const { return data / (*shards)[shard].file().basename; }
  std::uint64_t stored_bytes() const;
  /// The files of pieces in the cache below `base`, and their size.
  static std::vector<fs::path> cached_files(const fs::path& base);
  static std::uint64_t cached_bytes(const fs::path& base);
  static std::vector<std::string> take_warnings();

  TempFolder folder;
  const fs::path data = folder / "data", cache = folder / "local", home_cache = folder / "home";
  std::shared_ptr<Remote> far = std::make_shared<Remote>(data);
  std::shared_ptr<const std::vector<ShardEntry>> shards;
  std::string lineage;
  ObjectInfo index_file;

 private:
  WarningHandler outer_handler_;
};

void flip_byte(const fs::path& path, std::uint64_t offset);
/// The entries of a folder such as /proc/self/fd.
std::size_t count_entries(const fs::path& folder);
/// Runs `work` in a child process, whose exit status is 0 unless it throws.
pid_t spawn(const std::function<void()>& work);
/// The child's exit status, or minus its signal.
int await_child(pid_t child);

}  // namespace mdsio::test
