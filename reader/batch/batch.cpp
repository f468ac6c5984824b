#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include <mdsio/batch.h>
#include <mdsio/error.h>

#include "base/text.h"
#include "reader/batch/batch_columns.h"

namespace mdsio {
namespace {

const BatchColumn* find_column(const std::vector<BatchColumn>& columns, std::string_view name) {
  const auto found = std::ranges::find(columns, name, &BatchColumn::name);
  return found != columns.end() ? &*found : nullptr;
}

std::string names_of(const std::vector<BatchColumn>& columns) {
  std::string names;
  for (const BatchColumn& column : columns) {
    names += cat(names.empty() ? "" : ", ", quote(column.name()));
  }
  return names.empty() ? "none" : names;
}

void check_position(std::size_t i, std::size_t size) {
  if (i >= size) throw OutOfRange(cat("there is no sample ", i, " in a batch of ", size));
}

bool is_nan(const Tag& tag) {
  const double* number = std::get_if<double>(&tag);
  return number != nullptr && std::isnan(*number);
}

void merge_tags(Tags& tags, const Tags& more) {
  for (const auto& [name, value] : more) {
    const Tag& kept = tags.try_emplace(name, value).first->second;
    if (kept != value && !(is_nan(kept) && is_nan(value))) {
      throw InvalidArgument(cat("the batches give the tag ", quote(name), " different values"));
    }
  }
}

std::string describe_key(const Value& key, std::size_t position) {
  if (const auto* text = std::get_if<Bytes>(&key.get())) return quote(*text);
  if (const auto* number = std::get_if<std::int64_t>(&key.get())) return cat(*number);
  if (const auto* number = std::get_if<std::uint64_t>(&key.get())) return cat(*number);
  return cat("at position ", position);
}

}  // namespace

Batch::Batch(std::vector<std::uint64_t> indices, std::vector<std::uint32_t> streams)
    : indices_(std::move(indices)), streams_(std::move(streams)) {
  if (indices_.size() != streams_.size()) {
    throw InvalidArgument(
        cat("a batch has ", indices_.size(), " indices but ", streams_.size(), " streams"));
  }
}

Batch::Batch(std::vector<std::uint64_t> indices, std::vector<std::uint32_t> streams,
             std::vector<BatchColumn> columns)
    : Batch(std::move(indices), std::move(streams)) {
  ready_ = true;
  columns_.reserve(columns.size());
  for (BatchColumn& column : columns) add(std::move(column));
}

void Batch::add(BatchColumn column) {
  if (contains(column.name())) {
    throw InvalidArgument(cat("the batch already has a column ", quote(column.name())));
  }
  if (column.size() != size()) {
    throw InvalidArgument(cat("column ", quote(column.name()), " has ", column.size(),
                              " samples, but the batch has ", size()));
  }
  columns_.push_back(std::move(column));
}

bool Batch::contains(std::string_view name) const { return find_column(columns_, name) != nullptr; }

const BatchColumn& Batch::operator[](std::string_view name) const {
  if (const BatchColumn* column = find_column(columns_, name)) return *column;
  throw InvalidArgument(
      cat("the batch has no column ", quote(name),
          ready_ ? cat("; it has ", names_of(columns_)) : std::string("; it is not loaded yet")));
}

const Tags& Batch::sample_tags(std::size_t i) const {
  static const Tags none;
  check_position(i, size());
  return sample_tags_.empty() ? none : sample_tags_[i];
}

void Batch::set_sample_tags(std::size_t i, Tags tags) {
  check_position(i, size());
  if (tags.empty() && sample_tags_.empty()) return;
  sample_tags_.resize(size());
  sample_tags_[i] = std::move(tags);
}

Batch Batch::without_columns(std::span<const std::size_t> positions) const {
  Batch out;
  out.ready_ = ready_;
  out.tags_ = tags_;
  for (const std::size_t i : positions) {
    check_position(i, size());
    out.indices_.push_back(indices_[i]);
    out.streams_.push_back(streams_[i]);
    if (!sample_tags_.empty()) out.sample_tags_.push_back(sample_tags_[i]);
  }
  return out;
}

Batch Batch::slice(std::size_t begin, std::size_t end) const {
  if (begin > end || end > size()) {
    throw OutOfRange(cat("there is no slice from ", begin, " to ", end, " in a batch of ", size()));
  }
  std::vector<std::size_t> positions(end - begin);
  std::iota(positions.begin(), positions.end(), begin);
  Batch out = without_columns(positions);
  for (const BatchColumn& column : columns_)
    out.columns_.push_back(slice_column(column, begin, end));
  return out;
}

Batch Batch::select_samples(std::span<const std::size_t> positions) const {
  Batch out = without_columns(positions);
  for (const BatchColumn& column : columns_) {
    out.columns_.push_back(select_from_column(column, positions));
  }
  return out;
}

Batch Batch::select_columns(const std::vector<std::string>& names) const {
  Batch out = *this;
  out.columns_.clear();
  for (const std::string& name : names) out.add((*this)[name]);
  return out;
}

Batch Batch::select_keys(std::string_view name, std::span<const Value> keys) const {
  constexpr std::size_t kAmbiguous = -1, kSelected = -2;
  const BatchColumn& column = (*this)[name];
  const BatchColumn wanted(column.name(), column.encoding().to_string(), keys);
  std::unordered_map<Bytes, std::size_t> known;
  for (std::size_t i = 0; i < size(); ++i) {
    if (is_missing(column, i)) continue;
    if (const auto [at, is_new] = known.try_emplace(column[i], i); !is_new) at->second = kAmbiguous;
  }
  std::vector<std::size_t> positions;
  for (std::size_t k = 0; k < keys.size(); ++k) {
    const auto found = known.find(wanted[k]);
    const std::string_view error = found == known.end()          ? " is not in the batch"
                                   : found->second == kAmbiguous ? " is repeated in the batch"
                                   : found->second == kSelected  ? " is asked for twice"
                                                                 : "";
    if (!error.empty()) {
      throw InvalidArgument(
          cat("column ", quote(name), ": the key ", describe_key(keys[k], k), error));
    }
    positions.push_back(std::exchange(found->second, kSelected));
  }
  return select_samples(positions);
}

Batch Batch::reorder(std::span<const std::size_t> permutation) const {
  if (permutation.size() != size()) {
    throw InvalidArgument(
        cat("a permutation of this batch has ", size(), " positions, not ", permutation.size()));
  }
  std::vector<bool> seen(size());
  for (const std::size_t i : permutation) {
    check_position(i, size());
    if (seen[i]) throw InvalidArgument(cat("a permutation cannot have position ", i, " twice"));
    seen[i] = true;
  }
  return select_samples(permutation);
}

std::vector<Batch> Batch::chunk(std::size_t count) const {
  if (count == 0 || count > size()) {
    throw InvalidArgument(cat("a batch of ", size(), " cannot be cut into ", count, " chunks"));
  }
  std::vector<Batch> chunks;
  for (std::size_t i = 0, begin = 0; i < count; ++i) {
    const std::size_t end = begin + size() / count + (i < size() % count ? 1 : 0);
    chunks.push_back(slice(std::exchange(begin, end), end));
  }
  return chunks;
}

std::vector<Batch> Batch::chunk_by_stream() const {
  std::map<std::uint32_t, std::vector<std::size_t>> positions;
  for (std::size_t i = 0; i < size(); ++i) positions[streams_[i]].push_back(i);
  std::vector<Batch> chunks;
  chunks.reserve(positions.size());
  for (const auto& [stream, of_stream] : positions) chunks.push_back(select_samples(of_stream));
  return chunks;
}

Batch Batch::concat(std::span<const Batch> batches) {
  if (batches.empty()) throw InvalidArgument("concat needs at least one batch");
  const Batch& first = batches.front();
  Batch out;
  out.ready_ = first.ready_;
  for (const Batch& batch : batches) {
    if (batch.ready_ != first.ready_) {
      throw InvalidArgument("concat cannot join loaded batches with ones that are not");
    }
    const auto is_shared = [&](const BatchColumn& column) { return batch.contains(column.name()); };
    if (batch.columns_.size() != first.columns_.size() ||
        !std::ranges::all_of(first.columns_, is_shared)) {
      throw InvalidArgument(cat("concat needs equal columns, but one batch has ",
                                names_of(first.columns_), " and another ",
                                names_of(batch.columns_)));
    }
    merge_tags(out.tags_, batch.tags_);
    if (!batch.sample_tags_.empty()) {
      out.sample_tags_.resize(out.size());
      std::ranges::copy(batch.sample_tags_, std::back_inserter(out.sample_tags_));
    }
    std::ranges::copy(batch.indices_, std::back_inserter(out.indices_));
    std::ranges::copy(batch.streams_, std::back_inserter(out.streams_));
  }
  if (!out.sample_tags_.empty()) out.sample_tags_.resize(out.size());
  for (const BatchColumn& column : first.columns_) {
    std::vector<BatchColumn> parts;
    for (const Batch& batch : batches) parts.push_back(batch[column.name()]);
    out.columns_.push_back(concat_columns(parts));
  }
  return out;
}

Batch Batch::union_with(const Batch& other) const {
  if (indices_ != other.indices_ || streams_ != other.streams_) {
    throw InvalidArgument("a union needs two batches of the same samples in the same order");
  }
  Batch out = *this;
  out.ready_ = ready_ || other.ready_;
  for (const BatchColumn& column : other.columns_) {
    if (!contains(column.name())) {
      out.columns_.push_back(column);
    } else if (!have_same_values((*this)[column.name()], column)) {
      throw InvalidArgument(
          cat("the batches give column ", quote(column.name()), " different values"));
    }
  }
  merge_tags(out.tags_, other.tags_);
  if (!other.sample_tags_.empty()) out.sample_tags_.resize(size());
  for (std::size_t i = 0; i < other.sample_tags_.size(); ++i) {
    merge_tags(out.sample_tags_[i], other.sample_tags_[i]);
  }
  return out;
}

Batch Batch::add_columns(const std::vector<BatchColumn>& columns) const {
  Batch out = *this;
  for (const BatchColumn& column : columns) out.add(column);
  return out;
}

}  // namespace mdsio
