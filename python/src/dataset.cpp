// OpenDataset, EpochState and EpochTracker for Python.
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "export/arrow_scan.h"
#include "python/src/host.h"
#include "python/src/iterators.h"
#include "python/src/pack.h"
#include "reader/epoch/epoch_tracker.h"

namespace mdsio::python {
namespace {

using Output = EpochReader::Output;
using Count = std::optional<std::uint64_t>;
using Indices = nb::ndarray<const std::uint64_t, nb::ndim<1>, nb::c_contig>;
using RoomSizes = std::pair<std::uint64_t, std::uint64_t>;
// The fields of a StreamVersion.
using Versions = std::vector<
    std::tuple<std::string, std::uint64_t, std::string, std::uint64_t, std::vector<std::string>>>;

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
  read(settings, "tag", stream.tag);
  read(settings, "view", stream.view);
  read(settings, "name", stream.name);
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
  // A dataset that release 0.1.0 pickled lacks these.
  if (settings.contains("order_version")) {
    read(settings, "shuffle_window", options.shuffle_window);
    read(settings, "order_version", options.order_version);
  }
  if (settings.contains("pack")) options.pack = to_pack(nb::cast<nb::dict>(settings["pack"]));
  if (settings.contains("schedule")) options.schedule = to_schedule(settings["schedule"]);
  if (settings.contains("launcher")) {
    const bool is_slurm = nb::cast<std::string>(settings["launcher"]) == "slurm";
    options.launcher = is_slurm ? Launcher::kSlurm : Launcher::kMpi;
  }
  options.sampling_method = parse_sampling(nb::cast<std::string>(settings["sampling_method"]));
  options.batching_method = parse_batching(nb::cast<std::string>(settings["batching_method"]));
  return options;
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
        decoder_(dataset_.options().columns, allow_unsafe_types) {}

  static PyDataset open(const nb::list& stream_settings, const nb::dict& settings,
                        std::vector<std::string> columns, bool allow_unsafe_types) {
    std::vector<Stream> streams;
    for (const nb::handle stream : stream_settings) {
      streams.push_back(to_stream(nb::cast<nb::dict>(stream)));
    }
    DatasetOptions options = to_options(settings);
    options.columns = std::move(columns);
    PyDataset dataset(without_gil([&] { return OpenDataset(std::move(streams), options); }),
                      allow_unsafe_types);
    dataset.check_columns(dataset.snapshot());
    return dataset;
  }

  PyDataset refreshed() const {
    return with(without_gil([&] { return dataset_.refreshed(); }));
  }
  Versions versions() const {
    Versions all;
    for (const OpenStream& stream : snapshot().streams()) {
      const StreamVersion& is = stream.version();
      all.emplace_back(is.lineage, is.samples, is.view, is.scale, is.groups.value());
    }
    return all;
  }
  PyDataset at_versions(const Versions& fields, bool agreed) const {
    std::vector<StreamVersion> versions;
    for (const auto& [lineage, samples, view, scale, groups] : fields) {
      versions.push_back({{lineage, samples}, view, scale, groups});
    }
    return with(without_gil([&] { return dataset_.at_versions(versions, agreed); }));
  }
  PyDataset following(const EpochState& state) const { return with(dataset_.following(state)); }
  PyDataset with_world(Count rank, Count size, Count ranks_per_node) const {
    return with(dataset_.with_world(
        World::detect({.rank = rank, .world_size = size, .ranks_per_node = ranks_per_node})));
  }

  PyDataset with_batches(std::uint64_t batch_size, std::uint64_t replication) const {
    return with(dataset_.with_batches(batch_size, replication));
  }
  PyDataset with_choices(Count order_version, std::optional<RoomSizes> sizes) const {
    const auto room = sizes ? std::optional(Room{sizes->first, sizes->second}) : std::nullopt;
    return with(dataset_.with_choices(order_version, room));
  }
  RoomSizes room() const { return {dataset_.room().cache, dataset_.room().memory}; }

  const OpenDataset& dataset() const { return dataset_; }
  const DatasetSnapshot& snapshot() const { return *dataset_.snapshot(); }
  std::uint64_t size() const { return snapshot().size(); }
  nb::tuple world() const {
    const World& world = dataset_.world();
    return nb::make_tuple(world.rank, world.size, world.ranks_per_node);
  }
  nb::list streams() const {
    nb::list streams;
    for (const OpenStream& stream : snapshot().streams()) {
      streams.append(nb::make_tuple(nb::bytes(stream.url().c_str()), stream.version().lineage,
                                    stream.version().samples, stream.revision(), stream.size()));
    }
    return streams;
  }
  nb::bytes shard_sizes(std::size_t number) const {
    const OpenStream& stream = snapshot().streams().at(number);
    std::vector<std::uint32_t> sizes = stream.shard_sizes();
    const auto& shards = *stream.source().shards;
    // Shards past the revision that is read are no part of the dataset.
    while (!sizes.empty() && sizes.back() == 0 && shards[sizes.size() - 1].samples > 0) {
      sizes.pop_back();
    }
    return nb::bytes(sizes.data(), sizes.size() * sizeof(std::uint32_t));
  }
  nb::dict shard(std::size_t stream, std::size_t number) const {
    const ShardEntry& shard = snapshot().streams().at(stream).source().shards->at(number);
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
    entry["allow_unsafe_types"] = allow_unsafe_types_;
    return entry;
  }
  nb::bytes encoded_sample(std::size_t stream, std::uint32_t shard, std::uint32_t sample) const {
    SampleRef ref{.shard = shard, .sample = sample};
    for (std::size_t i = 0; i < stream; ++i) {
      ref.shard += snapshot().streams().at(i).source().shards->size();
    }
    const Sample stored = snapshot().reader()->get_stored(ref);
    return nb::bytes(stored.bytes().data(), stored.bytes().size());
  }
  nb::dict counters() const {
    const ReadCounters counted = snapshot().reader()->counters();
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

  nb::object get(std::uint64_t index) { return read_sample(decoder_, snapshot(), index); }
  nb::list take(const Indices& indices) {
    const std::vector<SampleRef> refs = snapshot().locate({indices.data(), indices.size()});
    const std::vector<Sample> samples = snapshot().reader()->take(refs, /*borrows=*/true);
    nb::list dicts;
    for (std::size_t i = 0; i < samples.size(); ++i) {
      dicts.append(decode_sample(decoder_, snapshot(), samples[i].schema(), samples[i].bytes(),
                                 refs[i].index));
    }
    return dicts;
  }
  Batch take_batch(const Indices& indices) const {
    return snapshot().reader()->gather(snapshot().locate({indices.data(), indices.size()}));
  }
  std::uint64_t stored_number(std::uint64_t index) const { return snapshot().stored_number(index); }
  ArrowScan scan() const {
    std::vector<RowSource> sources;
    for (const OpenStream& stream : snapshot().streams()) {
      if (stream.settings().indices) {
        throw InvalidArgument("a stream with indices cannot be an Arrow stream; make it a view");
      }
      sources.emplace_back(stream, dataset_.options().columns);
    }
    return without_gil([&] { return ArrowScan(std::move(sources), false, ""); });
  }
  Batch load(const Batch& batch) const {
    return snapshot().reader()->load(batch, snapshot().locate(batch.indices()));
  }

  std::optional<std::string> check_rank() const { return dataset_.world().check_rank(); }
  EpochState start_of(std::uint64_t epoch) const { return dataset_.start_of(epoch); }
  EpochState outline(std::uint64_t epoch) const { return dataset_.outline(epoch); }
  std::vector<std::uint64_t> items() const {
    std::vector<std::uint64_t> items;
    for (const OpenStream& stream : snapshot().streams()) items.push_back(stream.items());
    return items;
  }
  Batch documents(const EpochState& saved, std::uint64_t step) const {
    return without_gil([&] { return dataset_.documents(saved, step); });
  }
  nb::list dry_run(const EpochState& state, Count positions) const {
    nb::list uses;
    for (const StreamUse& use : without_gil([&] { return dataset_.dry_run(state, positions); })) {
      uses.append(nb::make_tuple(nb::bytes(use.stream.c_str()), use.begin, use.end, use.rows,
                                 use.tokens, use.passes));
    }
    return uses;
  }
  std::uint64_t length(const EpochState& state) const { return dataset_.length(state); }
  std::uint64_t progress(const EpochState& state, std::uint64_t samples, bool is_finished) const {
    return dataset_.progress(state, samples, is_finished);
  }

  std::pair<EpochState, std::uint64_t> resume_worker(const EpochState& saved,
                                                     std::uint64_t workers) const {
    return without_gil([&] { return dataset_.resume_worker(saved, workers); });
  }
  std::shared_ptr<SampleCounter> counter(const EpochState& state, std::uint64_t worker,
                                         std::uint64_t workers) const {
    return std::make_shared<SampleCounter>(dataset_, state, Worker{worker, workers});
  }

  std::unique_ptr<SampleIterator> samples(const std::shared_ptr<SampleCounter>& counter,
                                          bool indices, nb::object report) const {
    return std::make_unique<SampleIterator>(
        iterate(*counter, Output::kPackedSamples), counter,
        SampleDecoder(dataset_.options().columns, allow_unsafe_types_), indices, std::move(report));
  }

  BatchIterator batches(const std::shared_ptr<SampleCounter>& counter, bool load) const {
    return {iterate(*counter, load ? Output::kBatches : Output::kIndices), counter};
  }

 private:
  // A Batch unpickles without asking, so no snapshot may have pickles unless they are allowed.
  void check_columns(const DatasetSnapshot& snapshot) const {
    if (allow_unsafe_types_) return;
    const std::vector<std::string>& chosen = dataset_.options().columns;
    for (const Schema* schema : snapshot.schemas()) {
      for (const Column& column : *schema) {
        if (chosen.empty() || std::ranges::count(chosen, column.name) > 0) refuse_unsafe(column);
      }
    }
  }
  PyDataset with(OpenDataset dataset) const {
    if (dataset.snapshot()->reader() != snapshot().reader()) check_columns(*dataset.snapshot());
    return {std::move(dataset), allow_unsafe_types_};
  }
  Iteration iterate(const SampleCounter& counter, Output output) const {
    Iteration iteration =
        without_gil([&] { return dataset_.iterate(counter.start(), counter.worker(), output); });
    if (iteration.snapshot->reader() != snapshot().reader()) check_columns(*iteration.snapshot);
    return iteration;
  }

  OpenDataset dataset_;
  bool allow_unsafe_types_;
  SampleDecoder decoder_;
};

}  // namespace

void bind_dataset(nb::module_& module) {
  bind_iterators(module);
  nb::class_<EpochState>(module, "EpochState")
      .def_static("from_json", checkpoint_from_json)
      .def("to_json", checkpoint_to_json)
      .def("step", &EpochState::step)
      .def("skipping",
           [](const EpochState& state, const std::vector<std::uint64_t>& steps) {
             return state.skipping(steps);
           })
      .def("advanced", &EpochState::advanced)
      .def_prop_ro("epoch", [](const EpochState& state) { return state.order.epoch; })
      .def_ro("position", &EpochState::position)
      .def_prop_ro("worker", [](const EpochState& state) -> nb::object {
        if (!state.worker) return nb::none();
        return nb::make_tuple(state.worker->skip > 0 && state.worker->ranks > 1,
                              state.worker->is_finished);
      });
  nb::class_<EpochTracker>(module, "EpochTracker")
      .def(nb::init<>())
      .def_static("from_json", EpochTracker::from_json)
      .def("to_json", &EpochTracker::to_json)
      .def("load", &EpochTracker::load)
      .def("set_epoch", &EpochTracker::set_epoch)
      .def("begin_at", &EpochTracker::begin_at)
      .def("follow", &EpochTracker::follow)
      .def("followed", [](const EpochTracker& tracker) { return tracker.followed(); })
      .def("begin",
           [](EpochTracker& tracker, const PyDataset& data, const std::string& name,
              std::uint64_t workers) {
             return without_gil([&] { return tracker.begin(data.dataset(), name, workers); });
           })
      .def("state", [](const EpochTracker& tracker, const PyDataset& data, bool upcoming) {
        return upcoming ? tracker.upcoming(data.dataset()) : tracker.current(data.dataset());
      });
  nb::class_<PyDataset>(module, "Dataset")
      .def_static("open", &PyDataset::open)
      .def("refreshed", &PyDataset::refreshed)
      .def("versions", &PyDataset::versions)
      .def("stored_number", &PyDataset::stored_number)
      .def("scan", &PyDataset::scan)
      .def("at_versions", &PyDataset::at_versions)
      .def("following", &PyDataset::following)
      .def("with_world", &PyDataset::with_world, nb::arg().none(), nb::arg().none(),
           nb::arg().none())
      .def("with_choices", &PyDataset::with_choices, nb::arg().none(), nb::arg().none())
      .def("with_batches", &PyDataset::with_batches)
      .def("ranks", [](const PyDataset& data) { return data.dataset().layout().ranks; })
      .def("room", &PyDataset::room)
      .def("size", &PyDataset::size)
      .def("world", &PyDataset::world)
      .def("streams", &PyDataset::streams)
      .def("shard_sizes", &PyDataset::shard_sizes)
      .def("shard", &PyDataset::shard)
      .def("encoded_sample", &PyDataset::encoded_sample)
      .def("counters", &PyDataset::counters)
      .def("get", &PyDataset::get)
      .def("take", &PyDataset::take)
      .def("take_batch", &PyDataset::take_batch)
      .def("load", &PyDataset::load)
      .def("check_rank", &PyDataset::check_rank)
      .def("start_of", &PyDataset::start_of)
      .def("outline", &PyDataset::outline)
      .def("items", &PyDataset::items)
      .def("documents", &PyDataset::documents)
      .def("dry_run", &PyDataset::dry_run, nb::arg(), nb::arg().none())
      .def("progress", &PyDataset::progress)
      .def("length", &PyDataset::length)
      .def("resume_worker", &PyDataset::resume_worker)
      .def("counter", &PyDataset::counter)
      .def("samples", &PyDataset::samples, nb::arg(), nb::arg(), nb::arg().none())
      .def("batches", &PyDataset::batches);
}

}  // namespace mdsio::python
