#include "reader/pack/token_column.h"

#include "base/text.h"
#include "format/decode.h"
#include "format/layout.h"
#include "reader/shard/added_columns.h"
#include "reader/shard/scan.h"

namespace mdsio {

void decode_elements(const Column& column, DType dtype, Bytes bytes, Array& array) {
  if (column.encoding.kind == Encoding::Kind::kArray) {
    decode_array(column.encoding, bytes, array);
    if (array.shape.size() == 1) return;
    throw InvalidArgument(cat(
        "column ", quote(column.name), " has an array of ", array.shape.size(),
        " dimensions, but only 1-D arrays can be packed. Add them flattened ", "with add_columns"));
  }
  if (bytes.size() % size_of(dtype) != 0) {
    throw InvalidArgument(cat("column ", quote(column.name), " has ", bytes.size(),
                              " bytes, which cannot be values of ", name_of(dtype),
                              ". Give the dtype that they were stored with"));
  }
  array.dtype = dtype;
  array.data = bytes;
}

TokenColumn::TokenColumn(Pack pack, StreamShards source, std::uint64_t samples,
                         std::shared_ptr<const OpenView> view, std::string view_id)
    : pack_(std::move(pack)),
      source_(std::move(source)),
      view_(std::move(view)),
      view_id_(std::move(view_id)),
      shards_(source_.shards) {
  check_columns(samples);
  for (std::size_t i = 0; source_.added && i < source_.added->groups().size(); ++i) {
    const auto& shards = source_.added->groups()[i].shards;
    if (shards->empty() || !shards->front().config->schema.find(pack_.column)) continue;
    group_ = i;
    shards_ = shards;
  }
  bool is_counted = true;
  for (const ShardEntry& shard : *shards_) {
    if (bounds_.back() == samples) break;
    bounds_.push_back(std::min(bounds_.back() + shard.samples, samples));
    if (shard.samples == 0) continue;
    const auto [known, is_new] = forms_.try_emplace(shard.config.get());
    if (is_new) known->second = find_form(*shard.config);
    is_counted &= known->second.fixed_length || (known->second.from_size && shard.elements);
  }
  for (std::size_t i = 0; view_ && i < view_->table().entries.size(); ++i) {
    view_bounds_.push_back(view_bounds_.back() + view_->table().entries[i].covered);
  }
  if (!is_counted) table_ = CountTable::load(*source_.store, table_name({pack_.column}, false));
}

void TokenColumn::check_columns(std::uint64_t samples) const {
  const ShardConfig* previous = nullptr;
  for (const ShardEntry& shard : *source_.shards) {
    if (samples == 0) return;
    samples -= std::min(samples, shard.samples);
    if (shard.samples == 0 || std::exchange(previous, shard.config.get()) == shard.config.get()) {
      continue;
    }
    try {
      for (const std::string& name : packed_columns(pack_)) {
        stored_dtype(pack_, joined_schema(source_.added.get(), shard), name);
      }
    } catch (const InvalidArgument& error) {
      throw InvalidArgument(
          cat(printable(source_.store->url(shard.file().basename)), ": ", error.what()));
    }
  }
}

TokenColumn::Form TokenColumn::find_form(const ShardConfig& config) const {
  const Schema& schema = config.schema;
  Form form{.dtype = stored_dtype(pack_, schema, pack_.column),
            .config_size = config_json(config).size()};
  if (const auto& shape = schema[schema.find(pack_.column).value()].encoding.shape) {
    form.fixed_length = shape->front();
  }
  // Only packed columns are known to be as long as the tokens.
  const std::vector<std::string> packed = packed_columns(pack_);
  const auto follows_tokens = [&](const Column& column) {
    return column.encoding.size || std::ranges::count(packed, column.name) > 0;
  };
  if (std::ranges::all_of(schema, follows_tokens)) {
    form.from_size = ArrayLengths::of(schema, pack_.dtype);
  }
  return form;
}

std::string TokenColumn::table_name(const Pack& pack, bool of_view) const {
  // The dtype changes the lengths only of bytes.
  const bool has_bytes = std::ranges::any_of(forms_, [&](const auto& known) {
    const Schema& schema = known.first->schema;
    return schema[schema.find(pack_.column).value()].encoding.kind == Encoding::Kind::kBytes;
  });
  return CountTable::name(pack, has_bytes ? pack_.dtype.value() : DType::kUInt8,
                          of_view ? view_id_ : "");
}

std::optional<std::uint64_t> TokenColumn::total(std::uint32_t shard) const {
  if (const ShardCount* count = table_.find(entry(shard))) return count->tokens;
  const Form& form = this->form(shard);
  if (form.fixed_length) return *form.fixed_length * entry(shard).samples;
  return form.from_size ? form.from_size->total(entry(shard), form.config_size) : std::nullopt;
}

bool TokenColumn::tells_lengths(std::uint32_t shard) const {
  return form(shard).fixed_length || form(shard).from_size;
}

const ShardCount::Lengths* TokenColumn::stored(std::uint32_t shard) const {
  const ShardCount* count = table_.find(entry(shard));
  return count != nullptr && count->lengths.size > 0 ? &count->lengths : nullptr;
}

std::vector<std::uint32_t> TokenColumn::sample_lengths(std::uint32_t shard,
                                                       const SampleReader& reader,
                                                       std::uint32_t stream) const {
  const Form& form = this->form(shard);
  std::vector<std::uint32_t> lengths;
  if (form.fixed_length) {
    lengths.assign(covered(shard), *form.fixed_length);
  } else if (const ShardCount::Lengths* where = stored(shard)) {
    lengths = order::decode_lengths(load_lengths(*source_.store, *where));
    lengths.resize(covered(shard));
  } else if (form.from_size) {
    lengths = reader.sample_sizes(stream, group_, shard, covered(shard));
    for (std::uint32_t& size : lengths) {
      const std::optional<std::uint32_t> length = form.from_size->length(size);
      if (!length) return scan(shard);
      size = *length;
    }
  } else {
    return scan(shard);
  }
  return lengths;
}

std::vector<std::uint32_t> TokenColumn::scan(std::uint32_t shard) const {
  const Schema& schema = entry(shard).config->schema;
  const std::size_t place = schema.find(pack_.column).value();
  std::vector<std::uint32_t> lengths;
  std::vector<Bytes> columns(schema.size());
  Array array;
  scan_shard(*source_.store, entry(shard), [&](Bytes sample) {
    if (lengths.size() == covered(shard)) return;
    split_sample(schema, sample, columns);
    try {
      decode_elements(schema[place], form(shard).dtype, columns[place], array);
    } catch (const InvalidArgument& error) {
      throw InvalidArgument(cat(printable(source_.store->url()), ": sample ",
                                bounds_[shard] + lengths.size(), ": ", error.what()));
    }
    lengths.push_back(array.data.size() / size_of(array.dtype));
  });
  return lengths;
}

// A shard of added columns can lie across several of the dataset's own.
Bitmap TokenColumn::kept(std::uint32_t shard) const {
  Bitmap kept(covered(shard), !view_);
  for (std::uint64_t at = bounds_[shard]; view_ && at < bounds_[shard + 1];) {
    const std::uint32_t own = order::part_at(view_bounds_, at);
    const OpenView::Bits bits = view_->has_bitmap(own) ? view_->get(own) : nullptr;
    for (const std::uint64_t end = std::min(bounds_[shard + 1], view_bounds_[own + 1]); at < end;
         ++at) {
      if (bits ? bits->bits()[at - view_bounds_[own]] : view_->kept(own) > 0) {
        kept.set(at - bounds_[shard]);
      }
    }
  }
  return kept;
}

std::vector<std::uint32_t> TokenColumn::documents(std::uint32_t shard,
                                                  std::vector<std::uint32_t> lengths) const {
  const order::RowShape shape = shape_of(pack_);
  const bool refuses = shape.too_long == Pack::TooLong::kRefuse;
  if (!view_ && !refuses) return lengths;
  const Bitmap is_kept = kept(shard);
  std::size_t count = 0;
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    if (!is_kept[i]) continue;
    if (refuses && lengths[i] > shape.length - (shape.has_separator ? 1 : 0)) {
      throw InvalidArgument(cat(
          printable(source_.store->url()), ": sample ", bounds_[shard] + i, " has ", lengths[i],
          shape.has_separator ? " tokens and a separator" : " tokens", ", which is too long for ",
          "a row of ", shape.length, ". Tell best_fit what to do with such documents: set ",
          "too_long to \"split\", \"truncate\" or \"drop\""));
    }
    lengths[count++] = lengths[i];
  }
  lengths.resize(count);
  return lengths;
}

}  // namespace mdsio
