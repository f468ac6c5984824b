// Codecs, pieces and the layout of a shard.
#include <algorithm>

#include <mdsio/error.h>

#include "base/text.h"
#include "format/codec.h"
#include "format/hash.h"
#include "format/layout.h"
#include "format/pieces.h"
#include "tests/cpp/support/support.h"

namespace mdsio {
namespace {

struct Packed {
  std::string file;
  PieceTable table;
};

// Compresses the pieces last to first, so that none can depend on the one before it.
Packed pack(Codec codec, Bytes raw, std::size_t piece_size) {
  std::vector<std::string> pieces((raw.size() + piece_size - 1) / piece_size);
  for (std::size_t i = pieces.size(); i-- > 0;) {
    pieces[i] = compress_piece(codec, raw.substr(i * piece_size, piece_size));
  }
  Packed packed{frame_header(codec.kind, raw.size())};
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    const Bytes part = raw.substr(i * piece_size, piece_size);
    packed.table.push_back({packed.file.size(), packed.file.size() + pieces[i].size(),
                            i * piece_size, i * piece_size + part.size(), checksum(part)});
    packed.file += pieces[i];
  }
  packed.file += frame_trailer(codec.kind, packed.table);
  return packed;
}

std::string whole(Codec codec, Bytes file, std::size_t size) {
  std::string out(size, '\0');
  decompress(codec.kind, file, out);
  return out;
}

std::string by_pieces(Codec codec, Bytes file, const PieceTable& table) {
  std::string out(table.back().raw_end, '\0');
  for (const Piece& piece : table) {
    decompress_piece(codec.kind, piece,
                     file.substr(piece.zip_begin, piece.zip_end - piece.zip_begin),
                     {&out[piece.raw_begin], piece.raw_end - piece.raw_begin});
  }
  return out;
}

void expect_pieces_work(const std::string& name, const std::string& raw, std::size_t piece_size) {
  SCOPED_TRACE(name);
  const Codec codec = Codec::parse(name);
  ASSERT_TRUE(writes_pieces(codec));
  const std::string file = pack(codec, raw, piece_size).file;
  const auto table = parse_piece_table(codec.kind, file, file.size(), raw.size());
  ASSERT_TRUE(table);
  EXPECT_TRUE(by_pieces(codec, file, *table) == raw);
  EXPECT_TRUE(whole(codec, file, raw.size()) == raw);
}

TEST(Pieces, StandAloneAndTogetherAtEveryLevel) {
  const std::string prose = test::words(20'000, 1);
  const std::string raw = prose + std::string(30'000, 'a') + prose + prose + "!";
  for (int level = 1; level <= 22; ++level) expect_pieces_work(cat("zstd:", level), raw, 15'000);
  for (int level = 0; level <= 12; ++level) expect_pieces_work(cat("lz4:", level), raw, 15'000);
}

TEST(Pieces, OfFullSizeWorkWhetherOrNotTheyShrink) {
  std::string raw = test::words(kPieceSize, 2);
  for (std::uint64_t i = 0; raw.size() < 2 * kPieceSize + 1; ++i) append_le(raw, checksum(cat(i)));
  for (const char* name : {"zstd", "lz4"}) expect_pieces_work(name, raw, kPieceSize);
}

TEST(Pieces, DamageGivesAnErrorOrTheRightBytes) {
  const std::string raw = test::words(1500, 3);
  for (const char* name : {"zstd", "lz4"}) {
    const Codec codec = Codec::parse(name);
    const std::string good = pack(codec, raw, 500).file;
    int caught = 0;
    for (std::size_t at = 0; at < good.size(); ++at) {
      std::string file = good;
      file[at] = static_cast<char>(file[at] ^ 0x10);
      try {
        if (const auto table = parse_piece_table(codec.kind, file, file.size(), raw.size())) {
          ASSERT_EQ(by_pieces(codec, file, *table), raw) << name << " byte " << at;
        }
      } catch (const CorruptData&) {
        ++caught;
      }
    }
    EXPECT_GT(caught, 500);
  }
}

TEST(Codecs, RoundTripAndRefuseDamage) {
  const std::string raw = test::words(700'000, 4);
  for (const char* name : {"zstd", "gz:1", "bz2:1", "br:1", "snappy"}) {
    SCOPED_TRACE(name);
    const Codec codec = Codec::parse(name);
    std::string file;
    const auto compressor = make_compressor(codec, raw.size(), [&](Bytes bytes) { file += bytes; });
    compressor->write(Bytes(raw).substr(0, 1001));
    compressor->write(Bytes(raw).substr(1001));
    compressor->finish();
    EXPECT_LT(file.size(), raw.size());
    EXPECT_TRUE(whole(codec, file, raw.size()) == raw);

    std::string streamed;
    const auto decompressor =
        make_decompressor(codec.kind, raw.size(), [&](Bytes bytes) { streamed += bytes; });
    for (std::size_t at = 0; at < file.size(); at += 777)
      decompressor->write(Bytes(file).substr(at, 777));
    decompressor->finish();
    EXPECT_TRUE(streamed == raw);

    EXPECT_THROW(whole(codec, file.substr(0, file.size() - 1), raw.size()), CorruptData);
    EXPECT_THROW(whole(codec, file + "junk", raw.size()), CorruptData);
    EXPECT_THROW(whole(codec, file, raw.size() - 1), CorruptData);
    EXPECT_THROW(whole(codec, file, raw.size() + 1), CorruptData);
  }
}

TEST(Codecs, BadNamesAreRefused) {
  EXPECT_ERROR(Codec::parse("gzip"), InvalidArgument, "the codecs are zstd, lz4, gz");
  EXPECT_ERROR(Codec::parse("snappy:1"), InvalidArgument, "snappy has no levels");
  for (const char* name : {"zstd:0", "zstd:23", "zstd:", "zstd:03", "zstd:3x"}) {
    EXPECT_ERROR(Codec::parse(name), InvalidArgument, "zstd has the levels 1 to 22");
  }
}

std::vector<std::string> scan(Bytes shard, std::size_t step) {
  std::vector<std::string> samples;
  ShardScanner scanner(3, [&](Bytes sample) { samples.emplace_back(sample); });
  for (std::size_t at = 0; at < shard.size(); at += step) scanner.write(shard.substr(at, step));
  scanner.finish();
  return samples;
}

TEST(Layout, BothReadersAgreeAndRefuseDamage) {
  const std::uint32_t ends[] = {2, 2, 7};
  const std::string shard = shard_header("{}", ends) + "abcdefg";
  const ShardView view(shard, 3);
  EXPECT_THAT((std::vector{view[0], view[1], view[2]}), testing::ElementsAre("ab", "", "cdefg"));
  for (std::size_t step = 1; step <= shard.size(); ++step) {
    EXPECT_THAT(scan(shard, step), testing::ElementsAre("ab", "", "cdefg"));
  }
  std::vector<std::string> damaged = {shard + "!"};
  for (std::size_t size = 0; size < shard.size(); ++size) damaged.push_back(shard.substr(0, size));
  for (std::size_t at = 0; at < 20; ++at) damaged.emplace_back(shard)[at] = '\x7f';
  for (const std::string& bytes : damaged) {
    EXPECT_THROW(ShardView(bytes, 3), CorruptData);
    EXPECT_THROW(scan(bytes, 5), CorruptData);
  }
}

}  // namespace
}  // namespace mdsio
