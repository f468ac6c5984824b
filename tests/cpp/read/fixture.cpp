#include "tests/cpp/read/fixture.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <random>
#include <thread>

#include "base/file.h"
#include "base/text.h"
#include "index/snapshot.h"

namespace mdsio::test {
namespace {

std::mutex warnings_mutex;
std::vector<std::string> warnings;

void note_warning(const std::string& message) {
  const std::lock_guard lock(warnings_mutex);
  warnings.push_back(message);
}

}  // namespace

std::string_view text_of(std::uint64_t id) {
  constexpr std::size_t kSpan = 3 * kMiB + 1;
  static const std::string text = words(kSpan + 3000, 1);
  return std::string_view(text).substr(id * 3000 % kSpan, 1000 + id * 7919 % 2001);
}

void Remote::read(std::string_view key, Range range, const ReadSink& sink) {
  ++requests;
  try {
    store_->read(key, ignores_ranges ? Range{} : range, [&](std::uint64_t offset, Bytes all) {
      // Like a network, in stretches that fit nothing.
      for (std::size_t at = 0; at < all.size(); at += 50'021) {
        const Bytes part = all.substr(at, 50'021);
        if (on_bytes) on_bytes(bytes);
        bytes += part.size();
        sink(offset + at, part);
      }
    });
  } catch (const NotFound&) {
    if (hides_missing) throw AccessDenied(url(key) + ": denied");
    throw NotFound(url(key) + ": not found");
  }
}

ListSource::ListSource(std::vector<SampleRef> refs, std::size_t batch_size, std::size_t window)
    : refs_(std::move(refs)), batch_size_(batch_size), window_(window) {
  for (const SampleRef& ref : refs_)
    sizes_[ref.shard] = std::max(sizes_[ref.shard], ref.sample + 1);
}

bool ListSource::next_batch(std::vector<SampleRef>& refs) {
  if (at_ == refs_.size()) return false;
  for (const std::size_t end = std::min(refs_.size(), at_ + batch_size_); at_ < end; ++at_) {
    refs.push_back(refs_[at_]);
  }
  return true;
}

ReadAhead ListSource::read_ahead() {
  ReadAhead read_ahead;
  std::set<std::uint32_t> seen;
  const std::size_t window = std::min(window_, refs_.size()), begin = at_ / window * window;
  for (std::size_t i = begin; i < std::min(refs_.size(), begin + 2 * window); ++i) {
    if (!seen.insert(refs_[i].shard).second) continue;
    const std::uint32_t size = sizes_.at(refs_[i].shard);
    (i < begin + window ? read_ahead.current : read_ahead.next)
        .push_back({refs_[i].shard, 0, size, size});
  }
  return read_ahead;
}

ReadTest::ReadTest() : outer_handler_(set_warning_handler(note_warning)) {
  setenv("MDSIO_CACHE", home_cache.c_str(), 1);
}

ReadTest::~ReadTest() {
  set_warning_handler(outer_handler_);
  EXPECT_THAT(take_warnings(), ::testing::IsEmpty());
}

std::vector<std::string> ReadTest::take_warnings() {
  const std::lock_guard lock(warnings_mutex);
  return std::exchange(warnings, {});
}

void ReadTest::write(std::uint64_t count, WriterOptions options, std::uint64_t first_id) {
  options.columns = {{"id", "int"}, {"text", "str"}};
  Writer writer(data, std::move(options));
  for (std::uint64_t id = first_id; id < first_id + count; ++id) {
    writer.write({{"id", id}, {"text", text_of(id)}});
  }
  writer.finish();
  auto [index, version, file, measured] = load_existing(*Location(data).open());
  index_file = file;
  shards = std::make_shared<std::vector<ShardEntry>>(std::move(index.shards));
  lineage = index.state.lineage;
}

void ReadTest::remove_checksums() const {
  for (const ShardEntry& shard : *shards) fs::remove(data / block_checksums_name(shard));
}

StreamShards ReadTest::local_stream() const {
  return {.store = Location(data).open(),
          .shards = shards,
          .lineage = lineage,
          .index_file = index_file};
}

StreamShards ReadTest::remote_stream() const {
  return {.store = far,
          .shards = shards,
          .lineage = lineage,
          .cache_folder = cache,
          .index_file = index_file};
}

SampleRef ReadTest::ref(std::uint64_t index) const {
  SampleRef ref{.index = index};
  for (; index >= shards->at(ref.shard).samples; ++ref.shard) index -= (*shards)[ref.shard].samples;
  ref.sample = index;
  return ref;
}

std::vector<SampleRef> ReadTest::order(std::size_t window) const {
  std::vector<SampleRef> refs;
  for (std::uint32_t shard = 0; shard < shards->size(); ++shard) {
    for (std::uint32_t i = 0; i < (*shards)[shard].samples; ++i)
      refs.push_back({refs.size(), shard, i});
  }
  std::mt19937 random(1);
  window = std::min(window, refs.size());
  for (std::size_t at = 0; at < refs.size(); at += window) {
    std::shuffle(refs.data() + at, refs.data() + std::min(refs.size(), at + window), random);
  }
  return refs;
}

void ReadTest::check(const Sample& sample, std::uint64_t id) {
  if (sample.get<std::uint64_t>("id") != id || sample.encoded("text") != text_of(id)) {
    throw std::logic_error(cat("a wrong value in place of sample ", id));
  }
}

void ReadTest::read_epoch(const SampleReader& reader, std::size_t window, std::size_t processes,
                          EpochReader::Output output) const {
  const std::vector<SampleRef> refs = order(window);
  EpochReader epoch(reader, std::make_unique<ListSource>(refs, 4, window), output, processes,
                    footprint(window));
  for (const SampleRef& expected : refs) {
    const ResolvedSample* sample = epoch.next_sample();
    if (sample == nullptr || sample->index != expected.index) throw std::logic_error("wrong order");
    check(sample->keep(), expected.index);
  }
  if (epoch.next_sample() != nullptr) throw std::logic_error("too many samples");
}

Footprint ReadTest::footprint(std::size_t window) const {
  std::uint64_t bytes = 0, samples = 0;
  for (const ShardEntry& shard : *shards) {
    bytes += shard.raw.bytes;
    samples += shard.samples;
  }
  const std::uint64_t least = bytes * std::min<std::uint64_t>(window, samples) / samples;
  return {.least = least, .wanted = std::min(bytes, 2 * least + bytes / 100), .total = bytes};
}

std::uint64_t ReadTest::stored_bytes() const {
  std::uint64_t total = 0;
  for (const ShardEntry& shard : *shards) total += shard.file().bytes;
  return total;
}

std::vector<fs::path> ReadTest::cached_files(const fs::path& base) {
  std::vector<fs::path> files;
  std::error_code missing;
  for (fs::recursive_directory_iterator at(base / "mdsio-cache-v2", missing), end;
       !missing && at != end; at.increment(missing)) {
    if (CacheKey::parse(at->path().filename())) files.push_back(at->path());
  }
  std::ranges::sort(files);
  return files;
}

std::uint64_t ReadTest::cached_bytes(const fs::path& base) {
  std::uint64_t total = 0;
  for (const fs::path& path : cached_files(base)) {
    std::error_code gone;
    if (const std::uint64_t size = fs::file_size(path, gone); !gone) total += size;
  }
  return total;
}

void flip_byte(const fs::path& path, std::uint64_t offset) {
  const File file(path, O_RDWR);
  char byte = 0;
  ASSERT_EQ(file.read_at(offset, {&byte, 1}), 1);
  byte ^= 0x10;
  file.write_at(offset, {&byte, 1});
}

std::size_t count_entries(const fs::path& folder) {
  return std::distance(fs::directory_iterator(folder), fs::directory_iterator());
}

pid_t spawn(const std::function<void()>& work) {
  // qemu-user aborts a child that starts a thread if its parent had any. Idle ones end in a second.
  if (std::getenv("MDSIO_EMULATED") != nullptr)
    std::this_thread::sleep_for(std::chrono::milliseconds(1500));
  const pid_t child = fork();
  if (child != 0) return child;
  try {
    work();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    _exit(1);
  }
  _exit(0);
}

int await_child(pid_t child) {
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

}  // namespace mdsio::test
