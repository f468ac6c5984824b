// Samples and batches of a dataset, for Python. Needs the GIL.
#pragma once

#include <chrono>
#include <exception>
#include <memory>

#include "python/src/decode.h"
#include "reader/epoch/sample_counter.h"

namespace mdsio::python {

/// Decodes sample `index` of `snapshot`, and adds to a CorruptData where the sample is stored.
nb::object decode_sample(SampleDecoder& decoder, const DatasetSnapshot& snapshot,
                         const Schema& schema, Bytes sample, std::uint64_t index);
/// The same after reading the sample.
nb::object read_sample(SampleDecoder& decoder, const DatasetSnapshot& snapshot,
                       std::uint64_t index);

/// Its `__next__` is a plain type slot, so a sample costs no Python frame and no argument parsing.
class SampleIterator {
 public:
  /// With `indices` it yields each sample's number, and get() of that number needs no read.
  /// `report`, unless None, is called a few times a second and at the end.
  SampleIterator(Iteration iteration, std::shared_ptr<SampleCounter> counter, SampleDecoder decoder,
                 bool indices, nb::object report);

  static PyObject* next_slot(PyObject* self);
  nb::object get(std::uint64_t index);
  void skip(std::uint64_t samples);
  std::shared_ptr<SampleCounter> counter() const { return counter_; }
  /// Throws what next_slot() caught, from a bound method, where nanobind translates it.
  void rethrow();

 private:
  nb::object next();
  nb::object decode(const Schema& schema, Bytes sample, std::uint64_t index);
  void poll(bool at_end);

  Iteration iteration_;
  std::shared_ptr<SampleCounter> counter_;
  SampleDecoder decoder_, row_decoder_{{}, false};
  bool yields_indices_;
  nb::object report_;
  std::chrono::steady_clock::time_point next_report_;
  unsigned until_poll_ = 0;
  const ResolvedSample* current_ = nullptr;
  bool is_busy_ = false;
  std::exception_ptr error_;
};

class BatchIterator {
 public:
  BatchIterator(Iteration iteration, std::shared_ptr<SampleCounter> counter)
      : reader_(std::move(iteration.reader)), counter_(std::move(counter)) {}

  Batch next();

 private:
  std::unique_ptr<EpochReader> reader_;
  std::shared_ptr<SampleCounter> counter_;
  bool is_busy_ = false;
};

void bind_iterators(nb::module_& module);

}  // namespace mdsio::python
