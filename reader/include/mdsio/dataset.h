// Reads a mix of datasets: by sample number, or epoch by epoch in an order that can be resumed.
//
//   mdsio::Dataset data({{.remote = "s3://b/web", .proportion = 0.7},
//                        {.local = "code", .proportion = 0.3}},
//                       {.batch_size = 32, .shuffle = true});
//   for (const mdsio::Sample& sample : data.epoch(0)) train(sample.get<std::string_view>("text"));
//
// The const methods of a Dataset are thread-safe. An Epoch is not, and may outlive its Dataset.
// A wrong setting is an InvalidArgument; an error in reading is a StoreError or a CorruptData.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <mdsio/batch.h>
#include <mdsio/counters.h>
#include <mdsio/dataset_options.h>
#include <mdsio/sample.h>

namespace mdsio {

class OpenDataset;
struct EpochState;

/// A place in an epoch. It holds for any number of ranks, for a copy of the data, and after the
/// data has grown. An immutable value.
class Checkpoint {
 public:
  /// Also takes the state of a Python StreamingDataset. Throws InvalidArgument.
  static Checkpoint from_json(std::string_view text);
  /// Text to save, which holds no location and no credential.
  std::string to_json() const;

  /// The epoch's number, from 0.
  std::uint64_t epoch() const;
  /// The samples that all ranks together have had of the epoch.
  std::uint64_t position() const;

  // A run with a pack or a schedule numbers its steps from 0, through the epochs. A step is one
  // batch of every rank. For other runs, these throw InvalidArgument.

  /// The number of the step that comes next.
  std::uint64_t step() const;
  /// The same place, in a run that leaves out the data of these `steps`. Later data moves up.
  Checkpoint skipping(std::span<const std::uint64_t> steps) const;

 private:
  friend class Dataset;
  template <class Item>
  friend class Epoch;
  explicit Checkpoint(EpochState state);

  std::shared_ptr<const EpochState> state_;
};

/// This rank's Samples or Batches of one epoch, as a range that can be walked once.
/// Threads fetch and decode ahead until it ends or is destroyed.
template <class Item>
class Epoch {
 public:
  class Iterator {
   public:
    using value_type = Item;
    using difference_type = std::ptrdiff_t;

    const Item& operator*() const { return *item_; }
    const Item* operator->() const { return item_; }
    Iterator& operator++() {
      item_ = epoch_->next();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return item_ == nullptr; }

   private:
    friend Epoch;
    explicit Iterator(Epoch& epoch) : epoch_(&epoch), item_(epoch.next()) {}

    Epoch* epoch_;
    const Item* item_;
  };

  Epoch(Epoch&&) noexcept;
  Epoch& operator=(Epoch&&) noexcept;
  ~Epoch();

  /// Goes on from where an earlier loop stopped.
  Iterator begin() { return Iterator(*this); }
  std::default_sentinel_t end() const { return {}; }
  /// The next item, valid until the next call unless it is copied. Null at the end.
  const Item* next();

  /// The epoch's number.
  std::uint64_t number() const;
  /// The number in the dataset of the sample that was handed out last.
  std::uint64_t index() const
    requires std::is_same_v<Item, Sample>;
  /// A seed for each sample of the item that was handed out last, for its augmentation. It differs
  /// each time that the sample comes, and is the same after a resume on any layout.
  std::vector<std::uint32_t> seeds();
  /// The place after the items handed out so far. With several ranks it is after the last whole
  /// batch, and is the same on every rank that has had as many.
  Checkpoint checkpoint() const;

 private:
  friend class Dataset;
  struct State;
  Epoch(const OpenDataset& dataset, EpochState start, bool load);

  std::unique_ptr<State> state_;
};

/// A stream as it was opened.
struct StreamInfo {
  std::string url;
  std::uint64_t revision = 0;  ///< 0 for an index that another tool wrote.
  std::uint64_t samples = 0;
  std::uint64_t choose = 0;  ///< How many samples an epoch takes from it.
  /// All of its columns, if they have evolved; else empty. A Sample has those of its shard, and
  /// the others are null for it.
  Columns evolved_columns{};
};

/// What one stage of a run takes of one stream.
struct StreamUse {
  std::string stream;                ///< Its name, or else its URL.
  std::uint64_t begin = 0, end = 0;  ///< The positions of the stage.
  std::uint64_t rows = 0;            ///< Without packing, these are samples.
  std::uint64_t tokens = 0;  ///< With separators, without padding. Without packing, the samples.
  /// How many times the stage goes through the stream.
  double passes = 0;
};

struct BatchOptions {
  /// False gives batches with indices only, for Dataset::load() to fill here or elsewhere.
  bool load = true;
};

/// One or more streams, each at the revision that it was opened at.
class Dataset {
 public:
  /// Reads each stream's index. For order 2 it also looks at the ends of a few shards.
  explicit Dataset(std::vector<Stream> streams, DatasetOptions options = {});
  explicit Dataset(std::initializer_list<Stream> streams, DatasetOptions options = {})
      : Dataset(std::vector(streams), std::move(options)) {}
  /// A single stream, in a folder or at a URL.
  explicit Dataset(Location location, DatasetOptions options = {});

  /// The samples of all streams, which are numbered through the streams in their order.
  std::uint64_t size() const;
  /// The samples that all ranks together get in an epoch, without padding.
  std::uint64_t epoch_size() const;
  std::vector<StreamInfo> streams() const;

  /// Random access, which fetches only what it needs. Throws OutOfRange.
  Sample operator[](std::uint64_t index) const;
  std::vector<Sample> take(std::span<const std::uint64_t> indices) const;
  Batch take_batch(std::span<const std::uint64_t> indices) const;
  /// Where a sample is stored, in words for a message: its file and its place there.
  std::string describe(std::uint64_t index) const;
  /// The number of a sample in its own stored dataset, which `mds delete` takes. It differs from
  /// `index` in a view, a subset or a mix.
  std::uint64_t stored_number(std::uint64_t index) const;
  /// Gives a batch that has only indices its columns.
  Batch load(const Batch& batch) const;

  /// This rank's part of an epoch, from its start. Epochs count from 0.
  Epoch<Sample> epoch(std::uint64_t number) const;
  /// The same samples in the same order, in batches of `batch_size`.
  Epoch<Batch> batches(std::uint64_t epoch, BatchOptions options = {}) const;

  /// The rest of the checkpoint's epoch, or the next epoch if nothing is left of it. Later epochs
  /// keep the checkpoint's seed, lanes and order. Throws InvalidArgument if it is of other data.
  Epoch<Sample> epoch(const Checkpoint& from);
  Epoch<Batch> batches(const Checkpoint& from, BatchOptions options = {});

  /// The samples that all ranks have in a step of the checkpoint's run, each once, for load().
  Batch documents(const Checkpoint& of, std::uint64_t step) const;
  /// What a new run takes of the streams in its first `positions`: by default, up to the end of the
  /// epoch in which the last stage begins. Reads no sample.
  std::vector<StreamUse> dry_run(std::optional<std::uint64_t> positions = {}) const;

  /// Moves to the newest revision of each stream that names none. Running epochs stay as they are.
  void refresh();

  /// What reading has cost this process so far.
  ReadCounters counters() const;

 private:
  struct Run;
  EpochState begin(std::uint64_t epoch) const;
  EpochState resume(const Checkpoint& from);

  std::shared_ptr<const OpenDataset> open_;
  std::shared_ptr<Run> run_;
};

}  // namespace mdsio
