// Every byte of a shard in turn is flipped, removed, or made the last.
#include <mdsio/dataset.h>
#include <mdsio/export.h>
#include <mdsio/index.h>
#include <mdsio/verify.h>

#include "tests/cpp/support/hooked_store.h"
#include "tests/cpp/support/ids.h"
#include "tests/cpp/support/support.h"

namespace mdsio::test {
namespace {

struct Kind {
  const char* codec;
  bool hashed;
};

class EveryByte : public ::testing::TestWithParam<Kind> {
 protected:
  EveryByte() {
    WriterOptions options{.compression = GetParam().codec};
    if (!GetParam().hashed) options.hashes.emplace();
    write_ids(folder_ / "data", ids_, options);
    file_ = folder_ / "data" / read_index(folder_ / "data").shards.at(0).file().basename;
  }

  void for_each_damage(const std::function<void()>& check) const {
    const std::string sound = read_file(file_);
    for (std::size_t at = 0; at < sound.size(); ++at) {
      SCOPED_TRACE(at);
      std::string flipped = sound;
      flipped[at] = static_cast<char>(flipped[at] ^ 1 << at % 8);
      for (const std::string& bytes :
           {flipped, std::string(sound).erase(at, 1), sound.substr(0, at)}) {
        write_file(file_, bytes);
        check();
      }
    }
  }

  // Hides the folder, so that it is read as a bucket would be.
  Location remote() const { return std::make_shared<HookedStore>(folder_ / "data"); }

  TempFolder folder_;
  Ids ids_ = id_range(20, 23);
  std::filesystem::path file_;
};

// Without a hash, only the checksums of the pieces stand between damage and a wrong value.
TEST_P(EveryByte, AReadGivesAnErrorOrTheRightValue) {
  int errors = 0;
  for_each_damage([&] {
    std::filesystem::remove_all(folder_ / "cache");
    const Dataset data({{.remote = remote(),
                         .local = folder_ / "cache",
                         .validate_hash = GetParam().hashed ? "xxh3_64" : ""}},
                       {.rank = 0, .world_size = 1});
    try {
      for (std::size_t i = 0; i < ids_.size(); ++i) {
        EXPECT_EQ(data[i].get<std::int64_t>("id"), ids_[i]);
        EXPECT_EQ(data[i].get<std::string>("text"), std::string(ids_[i], 'x'));
      }
    } catch (const CorruptData& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr(file_.filename()));
      ++errors;
    }
  });
  EXPECT_GT(errors, 200);
}

TEST_P(EveryByte, VerifyNamesTheShardUnlessItStillReadsRight) {
  for_each_damage([&] {
    const auto bad = verify(remote()).bad;
    if (bad.empty()) {
      EXPECT_FALSE(GetParam().hashed);
      EXPECT_EQ(stored_ids(remote()), ids_);
    } else {
      EXPECT_THAT(bad[0].problem, ::testing::HasSubstr(file_.filename()));
    }
  });
}

TEST_P(EveryByte, AnExportGivesNoWrongLine) {
  std::string sound;
  export_json_lines(remote(), [&](Bytes lines) { sound += lines; });
  for_each_damage([&] {
    try {
      export_json_lines(remote(), [&](Bytes lines) { EXPECT_EQ(lines, sound); });
    } catch (const CorruptData& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr(file_.filename()));
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Shards, EveryByte,
                         ::testing::Values(Kind{"", true}, Kind{"zstd", true}, Kind{"gz", true},
                                           Kind{"snappy", true}, Kind{"zstd", false},
                                           Kind{"lz4", false}),
                         [](const auto& info) {
                           return info.param.codec + std::string(info.param.hashed ? "Hashed" : "");
                         });

}  // namespace
}  // namespace mdsio::test
