// Files that are cut short while they are mapped, and file systems that do not answer.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <csignal>

#include "base/wait.h"
#include "tests/cpp/read/fixture.h"

namespace mdsio::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using FailingFiles = ReadTest;

TEST_F(FailingFiles, AMappedShardThatIsCutShortIsNamedAndReadAgainOnceItIsBack) {
  write(2000, {});
  const std::string whole = read_file(shard_path(0)),
                    name = shard_path(0).string() + ": cannot read";
  const SampleReader reader = local();
  const std::vector<SampleRef> refs = {ref(1999), ref(1000)};
  const std::function<void()> reads[] = {
      [&] { reader.get(refs[0]); }, [&] { reader.take(refs); }, [&] { reader.gather(refs); },
      [&] { reader.gather({refs.data(), 1}); }, [&] { read_epoch(reader); }};
  for (const auto& read : reads) {
    for (const std::size_t left : {0, 1 << 20}) {
      read_epoch(reader);
      const Sample held = reader.get(ref(1999));
      fs::resize_file(shard_path(0), left);
      // Whoever comes after the failure finds the file's new size.
      EXPECT_THAT(read, ::testing::ThrowsMessage<Error>(::testing::AnyOf(
                            HasSubstr(name),
                            HasSubstr(shard_path(0).string() + ": the shard is damaged: it has"))));
      check(held, 1999);
      write_file(shard_path(0), whole);
    }
  }
}

TEST_F(FailingFiles, NoSampleOfAnEpochChangesWhenItsFileIsCutShort) {
  write(20000, {});
  const SampleReader reader = local();
  EpochReader epoch(reader, std::make_unique<ListSource>(order(), 10, SIZE_MAX));
  const auto read_on = [&] {
    for (int count = 0; const ResolvedSample* sample = epoch.next_sample(); ++count) {
      if (count == 1000) fs::resize_file(shard_path(0), 0);
      check(sample->keep(), sample->index);
    }
  };
  EXPECT_ERROR(read_on(), Error, shard_path(0).string());
}

TEST_F(FailingFiles, AnotherMappingsFailureGoesToTheProgramsOwnHandler) {
  write(2000, {});
  const auto fail_with = [&](void (*handler)(int)) {
    return await_child(spawn([&] {
      const rlimit no_core{};
      setrlimit(RLIMIT_CORE, &no_core);
      std::signal(SIGBUS, handler);
      const SampleReader reader = local();
      reader.get(ref(0));
      const File other(folder / "other", O_RDWR | O_CREAT);
      fs::resize_file(other.path(), kMiB);
      const void* mapped = mmap(nullptr, kMiB, PROT_READ, MAP_SHARED, other.fd(), 0);
      fs::resize_file(other.path(), 0);
      check(reader.get(ref(*static_cast<const char*>(mapped))), 0);
    }));
  };
  EXPECT_EQ(fail_with(SIG_DFL), -SIGBUS);
  EXPECT_EQ(fail_with([](int) { _exit(7); }), 7);
}

// A folder whose reads never end.
class Stalled final : public Store {
 public:
  explicit Stalled(const fs::path& folder) : store_(Location(folder).open()) {}

  std::string url(std::string_view key = {}) const override { return store_->url(key); }
  std::optional<fs::path> local_path(std::string_view key) const override {
    return store_->local_path(key);
  }
  std::optional<Object> get(std::string_view key, std::uint64_t limit) override {
    return store_->get(key, limit);
  }
  void read(std::string_view, Range, const ReadSink&) override {
    for (;;) sleep_interruptibly(kPollInterval);
  }
  std::optional<ObjectInfo> stat(std::string_view key) override { return store_->stat(key); }
  std::vector<ObjectInfo> list(std::string_view) override { return {}; }
  std::optional<Version> create(std::string_view, const Payload&) override { return {}; }
  std::optional<Version> replace(std::string_view, Bytes, const Version&) override { return {}; }
  void remove(std::string_view) override {}

 private:
  std::shared_ptr<Store> store_;
};

TEST_F(FailingFiles, AWaitForAFileSystemSaysSoAndEnds) {
  write(2000, {});
  StreamShards stream = remote_stream();
  stream.store = std::make_shared<Stalled>(data);
  const SampleReader reader({stream}, {.longest_stall = std::chrono::seconds(1)});
  const std::string subject = data.string() + ": nothing has been read for";
  EXPECT_ERROR(reader.get(ref(0)), StoreError, subject);
  EXPECT_ERROR(read_epoch(reader), StoreError, subject);
  EXPECT_THAT(take_warnings(),
              ElementsAre(HasSubstr("The wait ends after 1 s"), HasSubstr(subject)));
}

}  // namespace
}  // namespace mdsio::test
