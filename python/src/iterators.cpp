#include "python/src/iterators.h"

#include <utility>

#include "base/text.h"
#include "base/wait.h"

namespace mdsio::python {
namespace {

constexpr std::chrono::milliseconds kReportInterval{250};

/// A wait or a decoder in Python lets other threads in, and they must keep out of the feed.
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

SnapshotDecoder::SnapshotDecoder(std::shared_ptr<const DatasetSnapshot> view,
                                 const DatasetOptions& options, bool allow_unsafe_types)
    : view_(std::move(view)), decoder_(options.columns, allow_unsafe_types) {}

nb::object SnapshotDecoder::decode(const Schema& schema, Bytes sample, std::uint64_t index) {
  try {
    return decoder_.decode(schema, sample);
  } catch (const CorruptData& error) {
    throw CorruptData(cat(view_->describe(index), ": ", error.what()));
  }
}

nb::object SnapshotDecoder::get(std::uint64_t index) {
  const Sample sample = view_->reader()->get(view_->locate(index));
  return decode(sample.schema(), sample.bytes(), index);
}

SampleIterator::SampleIterator(Iteration iteration, SnapshotDecoder decoder, bool indices,
                               nb::object report)
    : decoder_(std::move(decoder)),
      feed_(std::in_place, *iteration.view->reader(), std::move(iteration.source),
            FeedOptions{.processes = iteration.feed.processes, .consumer_copies = true}),
      yields_indices_(indices),
      report_(std::move(report)) {}

// The feed's threads may need the GIL before they can end.
SampleIterator::~SampleIterator() {
  blocking([&] { feed_.reset(); });
}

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
  if (until_pause_-- == 0) pause(false);
  const ResolvedSample* sample = feed_->next();
  if (sample == nullptr) {
    pause(true);
    return {};
  }
  if (!yields_indices_)
    return decoder_.decode(*sample->shard->schema, sample->bytes, sample->index);
  current_ = sample;
  return nb::int_(sample->index);
}

// A loop such as list(dataset) runs no bytecode, and so would not notice Ctrl-C.
void SampleIterator::pause(bool at_end) {
  until_pause_ = report_.is_none() ? 1024 : 8;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  if (report_.is_none()) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_report_ && !at_end) return;
  next_report_ = now + kReportInterval;
  report_();
}

nb::object SampleIterator::get(std::uint64_t index) {
  if (current_ == nullptr || current_->index != index) return decoder_.get(index);
  const Sample sample = current_->keep();
  return decoder_.decode(sample.schema(), sample.bytes(), index);
}

BatchIterator::BatchIterator(Iteration iteration, BatchOptions options)
    : batches_(std::in_place, std::move(iteration), options) {}

BatchIterator::~BatchIterator() {
  blocking([&] { batches_.reset(); });
}

Batch BatchIterator::next() {
  const Busy busy(is_busy_);
  std::optional<Batch> batch = batches_->next();
  if (!batch) throw nb::stop_iteration();
  return std::move(*batch);
}

void bind_iterators(nb::module_& module) {
  static const PyType_Slot slots[] = {
      {Py_tp_iter, reinterpret_cast<void*>(PyObject_SelfIter)},
      {Py_tp_iternext, reinterpret_cast<void*>(SampleIterator::next_slot)},
      {0, nullptr}};
  nb::class_<SampleIterator>(module, "SampleIterator", nb::type_slots(slots))
      .def("get", &SampleIterator::get)
      .def("_rethrow", &SampleIterator::rethrow);
  nb::class_<BatchIterator>(module, "BatchIterator")
      .def("__iter__", [](nb::object self) { return self; })
      .def("__next__", &BatchIterator::next);
}

}  // namespace mdsio::python
