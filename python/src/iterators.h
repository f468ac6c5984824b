// Samples and batches of a dataset, for Python. Needs the GIL.
#pragma once

#include <chrono>
#include <exception>
#include <memory>
#include <optional>

#include "python/src/decode.h"
#include "reader/epoch/batch_stream.h"
#include "reader/epoch/open_dataset.h"

namespace mdsio::python {

/// Decodes the samples of one view, and says in an error which sample it was.
class SnapshotDecoder {
 public:
  SnapshotDecoder(std::shared_ptr<const DatasetSnapshot> view, const DatasetOptions& options,
                  bool allow_unsafe_types);
  SnapshotDecoder(SnapshotDecoder&&) = default;

  nb::object decode(const Schema& schema, Bytes sample, std::uint64_t index);
  /// Random access.
  nb::object get(std::uint64_t index);

 private:
  std::shared_ptr<const DatasetSnapshot> view_;
  SampleDecoder decoder_;
};

/// Its `__next__` is a plain type slot, so a sample costs no Python frame and no argument parsing.
class SampleIterator {
 public:
  /// With `indices` it yields each sample's number, and get() then has that sample at hand.
  /// `report`, unless None, is called a few times a second and at the end.
  SampleIterator(Iteration iteration, SnapshotDecoder decoder, bool indices, nb::object report);
  SampleIterator(const SampleIterator&) = delete;
  SampleIterator& operator=(const SampleIterator&) = delete;
  ~SampleIterator();

  static PyObject* next_slot(PyObject* self);
  nb::object get(std::uint64_t index);
  /// Throws what next_slot() caught, from a bound method, where nanobind translates it.
  void rethrow();

 private:
  nb::object next();
  void pause(bool at_end);

  SnapshotDecoder decoder_;
  std::optional<SampleFeed> feed_;
  bool yields_indices_;
  nb::object report_;
  std::chrono::steady_clock::time_point next_report_;
  unsigned until_pause_ = 0;
  const ResolvedSample* current_ = nullptr;
  bool is_busy_ = false;
  std::exception_ptr error_;
};

class BatchIterator {
 public:
  BatchIterator(Iteration iteration, BatchOptions options);
  BatchIterator(const BatchIterator&) = delete;
  BatchIterator& operator=(const BatchIterator&) = delete;
  ~BatchIterator();

  Batch next();

 private:
  std::optional<BatchStream> batches_;
  bool is_busy_ = false;
};

void bind_iterators(nb::module_& module);

}  // namespace mdsio::python
