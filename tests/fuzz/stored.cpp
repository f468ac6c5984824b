// The stored formats: the index, a shard, its table of pieces, its block checksums, and an array.
#include <mdsio/error.h>

#include "base/json_text.h"
#include "base/text.h"
#include "format/block_checksums.h"
#include "format/decode.h"
#include "format/hash.h"
#include "format/layout.h"
#include "format/pieces.h"
#include "format/sample_json.h"
#include "index/index_json.h"
#include "tests/fuzz/targets.h"

namespace mdsio::fuzz {
namespace {

using namespace std::string_literals;

Index parse(Bytes text) {
  Buffer padded;
  padded.append(text);
  return parse_index(padded, "index.json");
}

void run_index(Bytes input) {
  Index index;
  if (refuses<CorruptData>([&] { index = parse(input); })) return;
  const std::string text = serialize_index(index);
  const Index again = parse(text);
  require(again.shards == index.shards, "a commit keeps the entries");
  require(serialize_index(again) == text, "a commit keeps the rest of the index");
}

ShardConfig config_of(const Columns& columns, const char* codec = "") {
  return {Schema(columns), codec, {"xxh3_64"}, 1000};
}

std::vector<std::string> index_seeds() {
  ShardEntry shard{std::make_shared<ShardConfig>(
                       config_of({{"é", "int"}, {"b", "ndarray:uint8:2,3"}}, "zstd:3")),
                   2,
                   {"a/shard.00000.mds", 300},
                   FileRecord{"a/shard.00000.mds.zstd", 100}};
  shard.raw.hashes.add("xxh3_64", "0123456789abcdef");
  const Report report{3, {{"why", 1}}, {{"tokens", 9}}, {{"rejects.jsonl", 5}}};
  const IndexState state{.lineage = "ab",
                         .revision = 2,
                         .log = {{"id", 2, {}, "append", 2, "ab"}},
                         .jobs = {{"job", {2, "cursor", "id"}}},
                         .retired = {{"index.1.old", {}, "cd"}},
                         .inputs = {{"a", 1, "b", "c", "d", "job"}},
                         .report = report,
                         .part_reports = {{"a", report}}};
  const std::string plain = serialize_index({{shard, shard}, {}, {{"note", "[1, NaN]"}}});
  std::string unsorted_hashes = plain;
  unsorted_hashes.insert(plain.find(R"("xxh3_64": )"), R"("xxh64": "01", )");
  return {plain, unsorted_hashes, serialize_index({{shard}, state})};
}

void check_as_json(const Schema& schema, Bytes sample) {
  std::string line;
  const bool unsound = refuses<CorruptData>([&] { check_sample(schema, sample); });
  if (refuses<CorruptData>([&] { append_sample_json(line, schema, sample); })) return;
  require(!unsound, "a damaged sample is not printed");
  require(!find_json_error(line) && line.find('\n') == line.size() - 1, "a sample is one line");
}

void run_shard(Bytes input) {
  const std::size_t stretch = 1 + take_choice(input, 64);
  std::vector<std::string> samples;
  ShardScanner scanner(std::nullopt, [&](Bytes sample) { samples.emplace_back(sample); });
  const bool scan_refuses = refuses<CorruptData>([&] {
    for (std::size_t at = 0; at < input.size(); at += stretch) {
      scanner.write(input.substr(at, stretch));
    }
    scanner.finish();
  });
  ShardView view;
  const std::uint64_t count = input.size() < 4 ? 0 : load<std::uint32_t>(input.data());
  require(refuses<CorruptData>([&] { view = {input, count}; }) == scan_refuses,
          "both readers refuse the same shards");
  ShardConfig config;
  if (scan_refuses || refuses<CorruptData>([&] { config = parse_config(scanner.config()); }))
    return;
  for (std::size_t i = 0; i < count; ++i) {
    require(view[i] == samples.at(i), "both readers give the same samples");
    check_as_json(config.schema, samples[i]);
  }
}

std::string with_length(Bytes value) {
  std::string sample;
  append_le(sample, static_cast<std::uint32_t>(value.size()));
  return sample += value;
}

std::vector<std::string> shard_seeds() {
  const std::pair<const char*, std::string> values[] = {
      {"str", "é\n"},
      {"json", R"({"a": [1e3, NaN, "\u00e9"]})"},
      {"str_int", "-012"},
      {"str_float", "1e+16"},
      {"str_decimal", "sNaN12"},
      {"ndarray", "\x08\x04\x02xy"},
      {"list[pil]", "\0\0\0\0\1\0\0\0\x0E\0\0\0\1\0\0\0\1\0\0\0\1\0\0\0Lx"s},
      {"jpeg_array", "\1\0\0\0\1\0\0\0x"s}};
  std::vector<std::string> seeds;
  for (const auto& [encoding, value] : values) {
    const std::string sample = with_length(value) + "\1\2";
    const auto size = static_cast<std::uint32_t>(sample.size());
    const std::uint32_t ends[] = {size, 2 * size};
    const std::string config = config_json(config_of({{"a", encoding}, {"b", "float16"}}));
    seeds.push_back(cat('\7', shard_header(config, ends), sample, sample));
  }
  return seeds;
}

constexpr Codec::Kind kPieceCodecs[] = {Codec::Kind::kZstd, Codec::Kind::kLz4};

// A codec, a raw size, and a file. The table's own checksum is repaired, so that inputs get past
// it.
void run_piece_table(Bytes input) {
  constexpr std::size_t kFooter = 20;
  const Codec::Kind kind = kPieceCodecs[take_choice(input, 2)];
  if (input.size() < 4 + kFooter) return;
  const auto raw_bytes = load<std::uint32_t>(input.data());
  std::string file(input.substr(4));
  char* footer = &file[file.size() - kFooter];
  if (const auto length = load<std::uint32_t>(footer + 8); length <= file.size() - kFooter) {
    put(footer, checksum({footer - length, length}));
  }
  const auto table = parse_piece_table(kind, file, file.size(), raw_bytes);
  if (!table) return;
  require(find_piece(*table, raw_bytes - 1) == table->size() - 1, "the pieces cover the shard");
  for (const Piece& piece : *table) {
    require(piece.zip_end <= file.size(), "a piece is within the file");
    Buffer raw(piece.raw_end - piece.raw_begin);
    refuses<CorruptData>([&] {
      decompress_piece(kind, piece,
                       Bytes(file).substr(piece.zip_begin, piece.zip_end - piece.zip_begin),
                       {raw.data(), raw.size()});
      require(checksum(raw.view()) == piece.checksum, "a piece that is given is right");
    });
  }
}

std::vector<std::string> piece_table_seeds() {
  const std::string raw = "a phrase, a phrase, a phrase, a phrase, and another";
  std::vector<std::string> seeds;
  for (const Codec::Kind kind : kPieceCodecs) {
    std::string file = frame_header(kind, 2 * raw.size());
    PieceTable table;
    for (std::size_t i = 0; i < 2; ++i) {
      const std::size_t begin = file.size();
      file += compress_piece({kind, 1}, raw);
      table.push_back({begin, file.size(), i * raw.size(), (i + 1) * raw.size(), checksum(raw)});
    }
    std::string seed(1, static_cast<char>(seeds.size()));
    append_le(seed, static_cast<std::uint32_t>(2 * raw.size()));
    seeds.push_back(cat(seed, file, frame_trailer(kind, table)));
  }
  return seeds;
}

ShardEntry shard_of_size(std::uint32_t bytes) {
  ShardEntry shard{.samples = 2, .raw = {"shard.00000.mds", bytes}};
  shard.raw.hashes.add("xxh3_64", "0123456789abcdef");
  return shard;
}

// The size of a shard, and a file.
void run_block_checksums(Bytes input) {
  if (input.size() < 4) return;
  const ShardEntry shard = shard_of_size(load<std::uint32_t>(input.data()));
  const std::string file = with_repaired_checksum(input.substr(4));
  std::optional<BlockChecksums> parsed;
  if (refuses<CorruptData>([&] { parsed = parse_block_checksums(file, shard); }) || !parsed) return;
  require(file.size() <= block_checksums_bound(shard), "a valid file is within the bound");
  const std::uint64_t covered = parsed->sums.size() * parsed->block_size;
  require(covered >= shard.raw.bytes && covered - shard.raw.bytes < parsed->block_size,
          "the blocks cover the shard");
  const auto again = parse_block_checksums(serialize_block_checksums(*parsed, shard), shard);
  require(again && again->sums == parsed->sums, "checksums read back after they are written");
}

std::vector<std::string> block_checksums_seeds() {
  std::vector<std::string> seeds;
  for (const std::uint32_t bytes : {100U, 40'000U}) {
    BlockChecksumsBuilder blocks;
    blocks.update(std::string(bytes, 'x'));
    append_le(seeds.emplace_back(), bytes);
    seeds.back() += serialize_block_checksums(blocks.finish(), shard_of_size(bytes));
  }
  return seeds;
}

// The name of an encoding, a newline, and a value.
void run_array(Bytes input) {
  const Bytes name = input.substr(0, input.find('\n'));
  const Bytes value = input.substr(std::min(name.size() + 1, input.size()));
  Schema schema;
  if (refuses<InvalidArgument>([&] { schema = Schema(Columns{{"a", cat("ndarray", name)}}); })) {
    return;
  }
  const Encoding& encoding = schema[0].encoding;
  Array array;
  if (refuses<CorruptData>([&] { decode_array(encoding, value, array); })) return;
  long double bytes = size_of(array.dtype);
  for (const std::uint64_t size : array.shape) bytes *= size;
  require(bytes == array.data.size() && value.ends_with(array.data), "the shape fits the bytes");
  check_as_json(schema, encoding.size ? std::string(value) : with_length(value));
}

std::vector<std::string> array_seeds() {
  return {"\n\x12\x08\x01\x02wxyz", ":int32\n\x05\x01\0wxyz"s, ":uint8:2,1\nxy",
          "\n\x42\x0B\xFF\xFF\xFF\xFF\0\0\0\0\0\0\0\0\0\0\0\0"s};
}

}  // namespace

const Target kIndex{"index", run_index, index_seeds};
const Target kShard{"shard", run_shard, shard_seeds};
const Target kPieceTable{"piece_table", run_piece_table, piece_table_seeds};
const Target kBlockChecksums{"block_checksums", run_block_checksums, block_checksums_seeds};
const Target kArray{"array", run_array, array_seeds};

}  // namespace mdsio::fuzz
