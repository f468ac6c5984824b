#include "format/block_checksums.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <mdsio/error.h>

#include "base/endian.h"
#include "base/text.h"
#include "format/hash.h"
#include "tests/cpp/support/support.h"

namespace mdsio {
namespace {

BlockChecksums checksums_of(Bytes bytes) {
  BlockChecksumsBuilder builder;
  builder.update(bytes);
  return builder.finish();
}

ShardEntry entry_of(std::uint64_t bytes, const char* algorithm = nullptr, const char* hex = "ab") {
  ShardEntry shard{.samples = 3, .raw = {"shard.00000.mds", bytes}};
  if (algorithm != nullptr) shard.raw.hashes.add(algorithm, hex);
  return shard;
}

RC_GTEST_PROP(BlockChecksumsProperty, DoNotDependOnHowTheBytesArrive, ()) {
  static const std::string text = test::words(20'000, 1);
  const auto parts = *rc::gen::container<std::vector<int>>(rc::gen::oneOf(
      rc::gen::element(0, 1, 4095, 4096, 8192), rc::gen::resize(100, rc::gen::inRange(0, 20'000))));
  BlockChecksumsBuilder builder(4096);
  std::string all;
  for (const int size : parts) {
    builder.update(Bytes(text).substr(0, size));
    all += text.substr(0, size);
  }
  std::vector<std::uint32_t> expected;
  for (std::size_t at = 0; at < all.size(); at += 4096) {
    expected.push_back(static_cast<std::uint32_t>(checksum(Bytes(all).substr(at, 4096))));
  }
  RC_ASSERT(builder.finish().sums == expected);
}

class BlockChecksumsTest : public testing::Test {
 protected:
  std::string data = test::words(40'000, 2);
  ShardEntry shard = entry_of(data.size(), "xxh3_64");
  std::string file = serialize_block_checksums(checksums_of(data), shard);
};

TEST_F(BlockChecksumsTest, AreNeededWhereNoHashIsCheckedFirst) {
  EXPECT_FALSE(needs_block_checksums(entry_of(kLargestReadWhole, "md5")));
  EXPECT_TRUE(needs_block_checksums(entry_of(kLargestReadWhole + 1, "md5")));
  EXPECT_TRUE(needs_block_checksums(entry_of(100)));
  EXPECT_TRUE(needs_block_checksums(entry_of(100, "unknown")));
  ShardEntry compressed = entry_of(100);
  compressed.zip.emplace();
  EXPECT_FALSE(needs_block_checksums(compressed));
}

TEST_F(BlockChecksumsTest, NameTheBlockThatFails) {
  const BlockChecksums parsed = parse_block_checksums(file, shard).value();
  parsed.check(0, data);
  data.back() ^= 1;
  parsed.check(16384, Bytes(data).substr(16384, 16384));
  EXPECT_ERROR(parsed.check(16384, Bytes(data).substr(16384)), CorruptData, "at byte 32768 fails");
  EXPECT_ERROR(parsed.check(checksums_of(data)), CorruptData, "at byte 32768 fails");
  EXPECT_ERROR(parsed.check(49152, "past the end"), CorruptData, "at byte 49152 fails");
}

TEST_F(BlockChecksumsTest, AnyChangedByteOrCutIsDamage) {
  for (std::size_t at = 0; at < file.size(); ++at) {
    std::string changed = file;
    changed[at] ^= 2;
    EXPECT_THROW(parse_block_checksums(changed, shard), CorruptData) << at;
    EXPECT_THROW(parse_block_checksums(file.substr(0, at), shard), CorruptData) << at;
    EXPECT_FALSE(is_newer_block_checksums(changed));
  }
}

TEST_F(BlockChecksumsTest, ThoseOfAnotherShardOrVersionAreIgnored) {
  EXPECT_TRUE(parse_block_checksums(file, entry_of(data.size())));
  EXPECT_TRUE(parse_block_checksums(file, entry_of(data.size(), "md5", "cd")));
  EXPECT_FALSE(parse_block_checksums(file, entry_of(data.size(), "xxh3_64", "cd")));
  EXPECT_FALSE(parse_block_checksums(file, entry_of(data.size() + 1)));
  ShardEntry other = shard;
  ++other.samples;
  EXPECT_FALSE(parse_block_checksums(file, other));
  std::string newer = "MDSC";
  append_le(newer, std::uint32_t{2});
  append_le(newer, checksum(newer));
  EXPECT_FALSE(parse_block_checksums(newer, shard));
  EXPECT_TRUE(is_newer_block_checksums(newer));
}

}  // namespace
}  // namespace mdsio
