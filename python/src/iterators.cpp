#include "python/src/iterators.h"

#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "base/text.h"
#include "python/src/shutdown.h"

namespace mdsio::python {
namespace {

constexpr std::chrono::milliseconds kReportInterval{250};

/// Refuses a second thread. One can get the GIL while the first waits, or runs a Python decoder.
class Busy {
 public:
  explicit Busy(bool& flag) : flag_(flag) {
    if (std::exchange(flag, true)) {
      throw InvalidArgument("two threads use one iterator at once; give each its own, or a lock");
    }
  }
  Busy(const Busy&) = delete;
  Busy& operator=(const Busy&) = delete;
  ~Busy() { flag_ = false; }

 private:
  bool& flag_;
};

}  // namespace

nb::object decode_sample(SampleDecoder& decoder, const DatasetSnapshot& snapshot,
                         const Schema& schema, Bytes sample, std::uint64_t index) {
  try {
    nb::object decoded;
    const EvolvedColumns* evolved = snapshot.evolved_columns_of(index);
    read_mapped(sample, [&] { decoded = decoder.decode(schema, sample, evolved); });
    return decoded;
  } catch (const CorruptData& error) {
    throw CorruptData(cat(snapshot.describe(index), ": ", error.what()));
  }
}

nb::object read_sample(SampleDecoder& decoder, const DatasetSnapshot& snapshot,
                       std::uint64_t index) {
  const Sample sample = snapshot.reader()->borrow(snapshot.locate(index));
  return decode_sample(decoder, snapshot, sample.schema(), sample.bytes(), index);
}

SampleIterator::SampleIterator(Iteration iteration, std::shared_ptr<SampleCounter> counter,
                               SampleDecoder decoder, bool indices, nb::object report)
    : iteration_(std::move(iteration)),
      counter_(std::move(counter)),
      decoder_(std::move(decoder)),
      yields_indices_(indices),
      report_(std::move(report)) {}

PyObject* SampleIterator::next_slot(PyObject* self) {
  if (!nb::inst_ready(self)) return nullptr;
  auto* iterator = nb::inst_ptr<SampleIterator>(self);
  try {
    return iterator->next().release().ptr();
  } catch (const std::exception&) {
    iterator->error_ = std::current_exception();
  }
  return PyObject_CallMethod(self, "_rethrow", nullptr);
}

void SampleIterator::rethrow() {
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

nb::object SampleIterator::next() {
  const Busy busy(is_busy_);
  current_ = nullptr;
  if (until_poll_-- == 0) poll(false);
  const ResolvedSample* sample = iteration_.reader->next_sample();
  if (sample == nullptr) {
    counter_->finish();
    poll(true);
    return {};
  }
  counter_->add(1);
  if (!yields_indices_) return decode(*sample->shard->schema, sample->bytes, sample->index);
  current_ = sample;
  return nb::int_(sample->index);
}

void SampleIterator::skip(std::uint64_t samples) {
  for (; samples > 0 && iteration_.reader->next_sample() != nullptr; --samples) counter_->add(1);
}

// A loop such as list(dataset) runs no bytecode, and so would not notice Ctrl-C.
void SampleIterator::poll(bool at_end) {
  until_poll_ = report_.is_none() ? 1024 : 8;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  if (report_.is_none()) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_report_ && !at_end) return;
  next_report_ = now + kReportInterval;
  in_python([&] { report_(); });
}

nb::object SampleIterator::get(std::uint64_t index) {
  if (current_ == nullptr || current_->index != index) {
    return read_sample(decoder_, *iteration_.snapshot, index);
  }
  const Sample sample = current_->keep();
  return decode(sample.schema(), sample.bytes(), index);
}

nb::object SampleIterator::decode(const Schema& schema, Bytes sample, std::uint64_t index) {
  if (iteration_.is_packed) return row_decoder_.decode(schema, sample, nullptr);
  return decode_sample(decoder_, *iteration_.snapshot, schema, sample, index);
}

Batch BatchIterator::next() {
  const Busy busy(is_busy_);
  std::optional<Batch> batch = reader_->next_batch();
  if (!batch) {
    counter_->finish();
    throw nb::stop_iteration();
  }
  counter_->add(batch->size());
  return std::move(*batch);
}

void bind_iterators(nb::module_& module) {
  static const PyType_Slot slots[] = {
      {Py_tp_iter, reinterpret_cast<void*>(PyObject_SelfIter)},
      {Py_tp_iternext, reinterpret_cast<void*>(SampleIterator::next_slot)},
      {0, nullptr}};
  nb::class_<SampleCounter>(module, "SampleCounter")
      .def_prop_ro("start", [](const SampleCounter& self) { return self.start(); })
      .def_prop_ro("samples", &SampleCounter::samples)
      .def_prop_ro("length", &SampleCounter::length)
      .def_prop_ro("is_at_end", &SampleCounter::is_at_end)
      .def("checkpoint", &SampleCounter::worker_checkpoint)
      .def("seeds", &SampleCounter::seeds);
  module.def("seed_of_index", seed_of_index);
  nb::class_<SampleIterator>(module, "SampleIterator", nb::type_slots(slots))
      .def("get", &SampleIterator::get)
      .def("skip", &SampleIterator::skip)
      .def_prop_ro("counter", &SampleIterator::counter)
      .def("_rethrow", &SampleIterator::rethrow);
  nb::class_<BatchIterator>(module, "BatchIterator")
      .def("__iter__", [](nb::object self) { return self; })
      .def("__next__", &BatchIterator::next);
}

}  // namespace mdsio::python
