// An OpenDataset for Python. Plans cross as the JSON text of their checkpoints.
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "base/wait.h"
#include "python/src/host.h"
#include "python/src/iterators.h"
#include "reader/order/timeline.h"

namespace mdsio::python {
namespace {

using Count = std::optional<std::uint64_t>;
using Indices = nb::ndarray<const std::uint64_t, nb::ndim<1>, nb::c_contig>;
using Pins = std::vector<std::pair<std::string, std::uint64_t>>;

template <class T>
void read(const nb::dict& settings, const char* key, T& target) {
  target = nb::cast<T>(settings[key]);
}

/// From the dict of mdsio.Stream._settings().
Stream to_stream(const nb::dict& settings) {
  Stream stream{.remote = to_location(settings["remote"]),
                .local = to_location(settings["local"]),
                .split = to_location(settings["split"]),
                .storage_options = storage_options(settings["storage_options"])};
  read(settings, "proportion", stream.proportion);
  read(settings, "repeat", stream.repeat);
  read(settings, "choose", stream.choose);
  read(settings, "revision", stream.revision);
  read(settings, "validate_hash", stream.validate_hash);
  if (!settings["indices"].is_none()) {
    const auto indices = nb::cast<Indices>(settings["indices"]);
    stream.indices.emplace(indices.data(), indices.data() + indices.size());
  }
  return stream;
}

/// From the dict that StreamingDataset makes of its arguments.
DatasetOptions to_options(const nb::dict& settings) {
  DatasetOptions options;
  if (settings.empty()) return {.world_size = 1};
  read(settings, "batch_size", options.batch_size);
  read(settings, "shuffle", options.shuffle);
  read(settings, "shuffle_seed", options.shuffle_seed);
  read(settings, "shuffle_block_size", options.shuffle_block_size);
  read(settings, "num_canonical_nodes", options.num_canonical_nodes);
  read(settings, "epoch_size", options.epoch_size);
  read(settings, "sampling_granularity", options.sampling_granularity);
  read(settings, "exact", options.exact);
  read(settings, "cache_limit", options.cache_limit);
  read(settings, "rank", options.rank);
  read(settings, "world_size", options.world_size);
  read(settings, "ranks_per_node", options.ranks_per_node);
  read(settings, "replication", options.replication);
  options.sampling_method = parse_sampling(nb::cast<std::string>(settings["sampling_method"]));
  options.batching_method = parse_batching(nb::cast<std::string>(settings["batching_method"]));
  return options;
}

template <class Work>
auto unlocked(Work work) {
  std::optional<decltype(work())> result;
  blocking([&] { result.emplace(work()); });
  return std::move(*result);
}

nb::object describe(const std::optional<FileRecord>& file) {
  if (!file) return nb::none();
  nb::dict hashes;
  for (const auto& [name, hex] : file->hashes.list()) hashes[nb::cast(name)] = hex;
  return nb::make_tuple(file->basename, file->bytes, hashes);
}

class PyDataset {
 public:
  PyDataset(OpenDataset dataset, bool allow_unsafe_types)
      : dataset_(std::move(dataset)),
        allow_unsafe_types_(allow_unsafe_types),
        decoder_(dataset_.shared_view(), dataset_.options(), allow_unsafe_types) {}

  static PyDataset open(const nb::list& stream_settings, const nb::dict& settings,
                        std::vector<std::string> columns, bool allow_unsafe_types) {
    std::vector<Stream> streams;
    for (const nb::handle stream : stream_settings) {
      streams.push_back(to_stream(nb::cast<nb::dict>(stream)));
    }
    DatasetOptions options = to_options(settings);
    options.columns = std::move(columns);
    PyDataset dataset(unlocked([&] { return OpenDataset(std::move(streams), options); }),
                      allow_unsafe_types);
    dataset.check_columns(dataset.view());
    return dataset;
  }

  PyDataset refreshed() const {
    return with(unlocked([&] { return dataset_.refreshed(); }));
  }
  PyDataset pinned(const Pins& pairs, bool agreed) const {
    std::vector<DatasetVersion> versions;
    for (const auto& [lineage, samples] : pairs) versions.push_back({lineage, samples});
    return with(unlocked([&] { return dataset_.pinned(versions, agreed); }));
  }
  PyDataset following(std::string_view plan) const {
    return with(dataset_.following(checkpoint_from_json(plan)));
  }
  PyDataset placed(Count rank, Count size, Count ranks_per_node) const {
    return with(dataset_.in(
        World::detect({.rank = rank, .world_size = size, .ranks_per_node = ranks_per_node})));
  }

  const DatasetSnapshot& view() const { return dataset_.view(); }
  std::uint64_t size() const { return view().size(); }
  nb::tuple world() const {
    const World& world = dataset_.world();
    return nb::make_tuple(world.rank, world.size, world.ranks_per_node);
  }
  nb::list streams() const {
    nb::list streams;
    for (const OpenStream& stream : view().streams()) {
      streams.append(nb::make_tuple(nb::bytes(stream.url().c_str()), stream.version().lineage,
                                    stream.version().samples, stream.revision(), stream.size()));
    }
    return streams;
  }
  nb::bytes shard_sizes(std::size_t number) const {
    const OpenStream& stream = view().streams().at(number);
    std::vector<std::uint32_t> sizes = stream.shard_sizes(stream.version().samples);
    const auto& shards = *stream.source().shards;
    // Shards past the revision that is read are no part of the dataset.
    while (!sizes.empty() && sizes.back() == 0 && shards[sizes.size() - 1].samples > 0) {
      sizes.pop_back();
    }
    return nb::bytes(sizes.data(), sizes.size() * sizeof(std::uint32_t));
  }
  nb::dict shard(std::size_t stream, std::size_t number) const {
    const ShardEntry& shard = view().streams().at(stream).source().shards->at(number);
    nb::list columns;
    for (const Column& column : shard.config->schema) {
      columns.append(nb::make_tuple(column.name, column.encoding.name, column.encoding.size));
    }
    nb::dict entry;
    entry["columns"] = columns;
    entry["compression"] = shard.config->compression;
    entry["hashes"] = shard.config->hashes;
    entry["size_limit"] = shard.config->size_limit;
    entry["raw_data"] = describe(shard.raw);
    entry["zip_data"] = describe(shard.zip);
    return entry;
  }
  nb::dict counters() const {
    const ReadCounters counted = dataset_.counters();
    nb::dict counters;
    counters["bytes_fetched"] = counted.bytes_fetched;
    counters["requests"] = counted.requests;
    counters["cache_hits"] = counted.cache_hits;
    counters["cache_misses"] = counted.cache_misses;
    counters["evictions"] = counted.evictions;
    counters["bytes_decoded"] = counted.bytes_decoded;
    counters["wait_seconds"] = counted.wait_seconds;
    return counters;
  }

  nb::object get(std::uint64_t index) { return decoder_.get(index); }
  nb::list take(const Indices& indices) {
    const std::vector<SampleRef> refs = view().locate({indices.data(), indices.size()});
    const std::vector<Sample> samples = view().reader()->take(refs);
    nb::list dicts;
    for (std::size_t i = 0; i < samples.size(); ++i) {
      dicts.append(decoder_.decode(samples[i].schema(), samples[i].bytes(), refs[i].index));
    }
    return dicts;
  }
  Batch load(const Batch& batch) const {
    return view().reader()->load(batch, view().locate(batch.indices()));
  }

  std::string plan(std::uint64_t epoch) const { return checkpoint_to_json(dataset_.plan(epoch)); }
  std::string resume(std::string_view saved, bool move_on) const {
    return checkpoint_to_json(
        unlocked([&] { return dataset_.resume(checkpoint_from_json(saved), move_on); }));
  }
  std::uint64_t length(std::string_view plan) const {
    return dataset_.length(checkpoint_from_json(plan));
  }

  std::unique_ptr<SampleIterator> samples(std::string_view plan, std::uint64_t worker,
                                          std::uint64_t workers, bool indices,
                                          nb::object report) const {
    Iteration iteration = iterate(plan, {worker, workers}, {});
    SnapshotDecoder decoder(iteration.view, dataset_.options(), allow_unsafe_types_);
    return std::make_unique<SampleIterator>(std::move(iteration), std::move(decoder), indices,
                                            std::move(report));
  }
  std::unique_ptr<BatchIterator> batches(std::string_view plan, std::uint64_t worker,
                                         std::uint64_t workers, bool load) const {
    return std::make_unique<BatchIterator>(iterate(plan, {worker, workers}, {load}),
                                           BatchOptions{load});
  }

 private:
  // A Batch unpickles without asking, so no view may have pickles unless they are allowed.
  void check_columns(const DatasetSnapshot& view) const {
    if (allow_unsafe_types_) return;
    const std::vector<std::string>& chosen = dataset_.options().columns;
    for (const Schema* schema : view.schemas()) {
      for (const Column& column : *schema) {
        if (chosen.empty() || std::ranges::count(chosen, column.name) > 0) refuse_unsafe(column);
      }
    }
  }
  PyDataset with(OpenDataset dataset) const {
    if (dataset.view().reader() != view().reader()) check_columns(dataset.view());
    return {std::move(dataset), allow_unsafe_types_};
  }
  Iteration iterate(std::string_view plan, Worker worker, BatchOptions options) const {
    Iteration iteration =
        unlocked([&] { return dataset_.iterate(checkpoint_from_json(plan), worker, options); });
    if (iteration.view->reader() != view().reader()) check_columns(*iteration.view);
    return iteration;
  }

  OpenDataset dataset_;
  bool allow_unsafe_types_;
  SnapshotDecoder decoder_;
};

}  // namespace

void bind_dataset(nb::module_& module) {
  bind_iterators(module);
  module.def("epoch_end", [](std::string_view plan) {
    return order::Timeline(checkpoint_from_json(plan).order).size();
  });
  nb::class_<PyDataset>(module, "Dataset")
      .def_static("open", &PyDataset::open)
      .def("refreshed", &PyDataset::refreshed)
      .def("pinned", &PyDataset::pinned)
      .def("following", &PyDataset::following)
      .def("placed", &PyDataset::placed, nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def("size", &PyDataset::size)
      .def("world", &PyDataset::world)
      .def("streams", &PyDataset::streams)
      .def("shard_sizes", &PyDataset::shard_sizes)
      .def("shard", &PyDataset::shard)
      .def("counters", &PyDataset::counters)
      .def("get", &PyDataset::get)
      .def("take", &PyDataset::take)
      .def("load", &PyDataset::load)
      .def("plan", &PyDataset::plan)
      .def("resume", &PyDataset::resume)
      .def("length", &PyDataset::length)
      .def("samples", &PyDataset::samples, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none())
      .def("batches", &PyDataset::batches);
}

}  // namespace mdsio::python
