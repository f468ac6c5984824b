#include "reader/shard/scan.h"

#include <algorithm>

#include "base/executor.h"
#include "base/text.h"
#include "format/decode.h"
#include "format/layout.h"
#include "index/checksums_file.h"
#include "reader/shard/piece_assembler.h"
#include "reader/shard/shard_decoder.h"
#include "reader/shard/slice_reader.h"
#include "store/access.h"

namespace mdsio {

void scan_shard(Store& store, const ShardEntry& shard, const ByteSink& on_sample) {
  const ShardFile file = ShardFile::in(store, shard);
  file.check_entry();
  // Without a hash, only the checksums of its pieces or blocks tell a damaged file from a good one.
  const PieceTable table =
      has_hash(file.entry) ? PieceTable() : file.read_piece_table().value_or(PieceTable());
  const auto checksums =
      has_hash(file.entry) ? std::nullopt : load_block_checksums(store, file.entry);
  BlockChecksumsBuilder blocks(checksums ? checksums->block_size : kChecksumBlockSize);
  Buffer scratch;
  PieceAssembler pieces(table, PieceAssembler::Input::kRaw, scratch);
  ShardScanner samples(shard.samples, on_sample);
  std::uint64_t offset = 0;
  ShardDecoder decoder(file, HashCheck::kOne, [&](Bytes raw) {
    pieces.write(offset, raw, [&](const Piece& piece, Bytes all) { file.check_piece(piece, all); });
    if (checksums) blocks.update(raw);
    offset += raw.size();
    samples.write(raw);
  });
  file.read({}, [&](std::uint64_t /*offset*/, Bytes stored) { decoder.write(stored); });
  decoder.finish();
  file.with_context([&] {
    if (checksums) checksums->check(blocks.finish());
    samples.finish();
  });
}

std::size_t verify_shard(const ShardFile& file, const ByteSink& on_raw, const ByteSink& on_config) {
  const ShardEntry& entry = file.entry;
  file.check_entry();
  const PieceTable table = file.read_piece_table().value_or(PieceTable());
  // Our frame header promises a table. If the shard has a hash, then either that finds the damage
  // or the table is of a newer version.
  const bool lacks_table = file.may_have_pieces() && table.empty() && !has_hash(entry);

  std::uint64_t number = 0;
  ShardScanner samples(entry.samples, [&](Bytes sample) {
    if (number == 0 && on_config) on_config(samples.config());
    try {
      check_sample(entry.config->schema, sample);
    } catch (const CorruptData& error) {
      throw CorruptData(cat("its sample ", number, ": ", error.what()));
    }
    ++number;
  });
  ShardDecoder decoder(file, HashCheck::kAll, [&](Bytes raw) {
    if (on_raw) on_raw(raw);
    samples.write(raw);
  });
  Buffer scratch, raw, slices;
  if (!table.empty() && table.front().slice_size > 0) {
    const std::uint64_t at = slices_position(file.codec(), table);
    slices = read_range(*file.store, entry.zip->basename, {at, entry.zip->bytes - at});
  }
  PieceAssembler pieces(table, PieceAssembler::Input::kStored, scratch);
  file.with_context([&] {
    file.read({}, [&](std::uint64_t offset, Bytes stored) {
      if (lacks_table && offset == 0 &&
          stored.starts_with(frame_header(file.codec(), entry.raw.bytes))) {
        throw CorruptData("its table of pieces cannot be read");
      }
      pieces.write(offset, stored, [&](const Piece& piece, Bytes zip) {
        raw.resize(piece.raw_end - piece.raw_begin);
        decompress_piece(file.codec(), piece, zip, {raw.data(), raw.size()});
        if (piece.slice_size > 0) check_slices(file, piece, slices.view(), zip);
      });
      decoder.write(stored);
    });
    decoder.finish();
    samples.finish();
  });
  return table.size();
}

std::size_t scan_threads(const Store& store) {
  // Reads from a remote store mostly wait, so more threads than cores pay.
  return std::clamp<std::size_t>(default_threads(), store.local_path({}) ? 1 : 8, 32);
}

}  // namespace mdsio
