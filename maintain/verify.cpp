#include <algorithm>
#include <unordered_map>

#include <mdsio/verify.h>
#include <mdsio/warning.h>

#include "base/executor.h"
#include "base/progress.h"
#include "base/text.h"
#include "format/decode.h"
#include "format/pieces.h"
#include "index/report.h"
#include "index/snapshot.h"
#include "reader/shard/scan.h"

namespace mdsio {
namespace {

// Decompresses each piece alone, as a range read would, while the file streams by.
class PieceChecker {
 public:
  PieceChecker(Store& store, const ShardEntry& shard)
      : kind_(Codec::parse(shard.config->compression).kind) {
    if (kind_ != Codec::Kind::kZstd && kind_ != Codec::Kind::kLz4) return;
    table_ = read_piece_table(store, shard).value_or(PieceTable());
    // With a hash, a table that cannot be read is either found damaged or of a newer version.
    if (table_.empty() && !has_hash(shard)) {
      header_with_table_ = frame_header(kind_, shard.raw.bytes);
    }
  }

  std::size_t pieces() const { return table_.size(); }

  void write(Bytes bytes) {
    if (at_ == 0 && !header_with_table_.empty() && bytes.starts_with(header_with_table_)) {
      throw CorruptData("its table of pieces cannot be read");
    }
    const std::uint64_t begin = std::exchange(at_, at_ + bytes.size());
    for (; next_ < table_.size() && table_[next_].zip_begin < at_; ++next_) {
      const Piece& piece = table_[next_];
      const std::uint64_t from = std::max(piece.zip_begin, begin);
      zip_.append(bytes.substr(from - begin, piece.zip_end - from));
      if (piece.zip_end > at_) return;
      raw_.resize(piece.raw_end - piece.raw_begin);
      decompress_piece(kind_, piece, zip_.view(), {raw_.data(), raw_.size()});
      zip_.resize(0);
    }
  }

 private:
  Codec::Kind kind_;
  PieceTable table_;
  std::string header_with_table_;
  std::uint64_t at_ = 0;
  std::size_t next_ = 0;
  Buffer zip_;
  Buffer raw_;
};

struct Outcome {
  std::string problem;
  bool missing = false;
  std::uint64_t pieces = 0;
};

std::uint64_t check_contents(Store& store, const ShardEntry& shard) {
  PieceChecker pieces(store, shard);
  std::uint64_t number = 0;
  const auto on_sample = [&](Bytes sample) {
    try {
      check_sample(shard.config->schema, sample);
    } catch (const CorruptData& error) {
      throw CorruptData(cat("its sample ", number, ": ", error.what()));
    }
    ++number;
  };
  scan_shard(store, shard, on_sample, HashCheck::kAll, [&](Bytes bytes) { pieces.write(bytes); });
  return pieces.pieces();
}

Outcome check(Store& store, ShardEntry shard, bool quick) {
  const std::string url = store.url(shard.file().basename);
  try {
    auto info = store.stat(shard.file().basename);
    if (!info && shard.zip && store.local_path({})) {
      shard = decompressed(std::move(shard));
      info = store.stat(shard.raw.basename);
    }
    if (!info) throw NotFound(url);
    if (info->size != shard.file().bytes) {
      return {cat(store.url(shard.file().basename), ": the shard is damaged: it has ", info->size,
                  " bytes, but the index says ", shard.file().bytes)};
    }
    return {.pieces = quick ? 0 : check_contents(store, shard)};
  } catch (const NotFound&) {
    return {cat(url, ": the shard is missing"), true};
  } catch (const CorruptData& error) {
    return {error.what()};
  }
}

using Checked = std::unordered_map<std::string, std::pair<ShardEntry, Outcome>>;

std::vector<Outcome> check_all(Store& store, const Index& index, const VerifyOptions& options,
                               const Checked& earlier) {
  std::vector<Outcome> outcomes(index.shards.size());
  Progress progress(index.samples(), options.on_progress);
  parallel_for(outcomes.size(), scan_threads(store), [&](std::size_t i) {
    const ShardEntry& shard = index.shards[i];
    const auto known = earlier.find(shard.file().basename);
    const bool is_known = known != earlier.end() && known->second.first == shard;
    outcomes[i] = is_known ? known->second.second : check(store, shard, options.quick);
    progress.add(shard.samples);
  });
  return outcomes;
}

VerifyResult sum_up(const Index& index, const std::vector<Outcome>& outcomes) {
  VerifyResult result{.revision = index.state.revision, .shards = index.shards.size()};
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    const ShardEntry& shard = index.shards[i];
    if (!outcomes[i].problem.empty()) {
      result.bad.push_back(
          {i, shard.file().basename, result.samples, shard.samples, outcomes[i].problem});
    }
    result.samples += shard.samples;
    result.bytes += shard.file().bytes;
    result.pieces += outcomes[i].pieces;
    if (!has_hash(shard)) ++result.unhashed_shards;
  }
  return result;
}

void warn_of_missing_side_files(Store& store, const IndexState& state) {
  for (const std::string& file : side_files(state)) {
    if (store.stat(file)) continue;
    warn(cat(store.url(file), ": this file of rejects or of ingested inputs is missing"));
  }
}

}  // namespace

// A shard that was replaced and collected meanwhile is no damage: its successor is checked instead.
VerifyResult verify(const Location& dataset, const VerifyOptions& options) {
  const auto store = dataset.open(options.storage);
  Index index = load_existing(*store).index;
  warn_of_missing_side_files(*store, index.state);
  for (Checked earlier;;) {
    const auto outcomes = check_all(*store, index, options, earlier);
    if (std::ranges::none_of(outcomes, &Outcome::missing)) return sum_up(index, outcomes);
    Index newer = load_existing(*store).index;
    const auto is_replaced = [&](std::size_t i) {
      return outcomes[i].missing &&
             (i >= newer.shards.size() || newer.shards[i] != index.shards[i]);
    };
    bool again = false;
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      again |= is_replaced(i);
      earlier[index.shards[i].file().basename] = {index.shards[i], outcomes[i]};
    }
    if (!again) return sum_up(index, outcomes);
    index = std::move(newer);
  }
}

}  // namespace mdsio
