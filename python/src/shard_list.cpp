// Reads whole shards without a cache, for engines that give each task its own shards.
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <mdsio/batch.h>
#include <mdsio/index.h>
#include <mdsio/warning.h>

#include "base/text.h"
#include "format/column_selection.h"
#include "format/decode.h"
#include "index/columns.h"
#include "index/index_json.h"
#include "index/raw_sizes.h"
#include "python/src/host.h"
#include "reader/batch/batch_columns.h"
#include "reader/shard/scan.h"

namespace mdsio::python {
namespace {

// Returns (one-shard index, samples, bytes, columns) for each shard that has samples. In an evolved
// dataset the columns are those of the whole.
nb::list list_shards(nb::handle dataset, nb::handle storage) {
  const Location location = to_location(dataset);
  const StorageOptions options = storage_options(storage);
  const Index index = without_gil([&] { return read_index(location, options); });
  if (!index.state.groups.empty()) {
    warn(cat(printable(location.open(options)->url()), ": whole shards are read here, without the ",
             "added columns. mdsio.scan() gives those as an Arrow stream"));
  }
  nb::list shards;
  const ShardConfig* config = nullptr;
  nb::object columns = nb::cast(dataset_columns(index));
  for (const ShardEntry& shard : index.shards) {
    if (shard.samples == 0) continue;
    if (!has_evolved(index) && std::exchange(config, shard.config.get()) != shard.config.get()) {
      columns = nb::cast(config->schema.to_columns());
    }
    shards.append(nb::make_tuple(serialize_index({.shards = {shard}}), shard.samples,
                                 shard.raw.bytes, columns));
  }
  return shards;
}

std::vector<BatchColumn> read_columns(Store& store, const ShardEntry& shard, const Columns& shown,
                                      const std::vector<std::string>& names) {
  const Schema& schema = shard.config->schema;
  const EvolvedColumns all{Schema(shown)};
  const std::vector<SelectedColumn> chosen =
      select_columns(schema, &all, names, [&] { return store.url(shard.file().basename); });
  std::vector<Buffer> data(chosen.size());
  std::vector<std::vector<std::size_t>> ends(chosen.size());
  std::vector<Bytes> parts(schema.size());
  scan_shard(store, shard, [&](Bytes sample) {
    split_sample(schema, sample, parts);
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      if (chosen[i].position) data[i].append(parts[*chosen[i].position]);
      ends[i].push_back(data[i].size());
    }
  });
  std::vector<BatchColumn> columns;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    const Buffer bytes = std::move(data[i]);
    std::vector<Bytes> values;
    values.reserve(ends[i].size());
    std::size_t begin = 0;
    for (const std::size_t end : ends[i]) {
      values.push_back(bytes.view().substr(begin, end - begin));
      begin = end;
    }
    const std::string place = store.url(shard.file().basename);
    try {
      if (const auto at = chosen[i].position) {
        for (const Bytes value : values) check_encoded(schema[*at].encoding, value);
      }
      columns.push_back(pack_column(chosen[i], schema, values, nullptr));
    } catch (const CorruptData& error) {
      throw CorruptData(cat(place, ": column ", quote(chosen[i].column->name), ": ", error.what()));
    } catch (const InvalidArgument& error) {
      throw InvalidArgument(cat(place, ": ", error.what()));
    }
  }
  return columns;
}

// `index` is the text of an index.json with one shard.
ShardEntry only_shard(const Store& store, const std::string& index) {
  Buffer text;
  text.append(index);
  return parse_index(text, store.url()).shards.at(0);
}

// `entry` and `columns` are from list_shards(), and `names` are among those.
std::vector<BatchColumn> read_shard(nb::handle dataset, nb::handle storage,
                                    const std::string& entry, const Columns& columns,
                                    const std::vector<std::string>& names) {
  const auto store = Location(to_location(dataset)).open(storage_options(storage));
  return without_gil(
      [&] { return read_columns(*store, only_shard(*store, entry), columns, names); });
}

// The encoded samples of the only shard of `index`.
nb::list read_samples(nb::handle folder, const std::string& index) {
  const auto store = Location(to_location(folder)).open();
  Buffer data;
  std::vector<std::size_t> ends;
  blocking([&] {
    ShardEntry shard = only_shard(*store, index);
    measure_raw_sizes(*store, {&shard, 1});
    scan_shard(*store, shard, [&](Bytes sample) {
      data.append(sample);
      ends.push_back(data.size());
    });
  });
  nb::list samples;
  std::size_t begin = 0;
  for (const std::size_t end : ends) {
    samples.append(nb::bytes(data.data() + begin, end - begin));
    begin = end;
  }
  return samples;
}

}  // namespace

void bind_shard_list(nb::module_& module) {
  module.def("list_shards", list_shards);
  module.def("read_shard", read_shard);
  module.def("read_samples", read_samples);
}

}  // namespace mdsio::python
