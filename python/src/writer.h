// A DatasetWriter for Python, which several threads may share.
#pragma once

#include <memory>

#include "python/src/encode.h"
#include "python/src/growing_rows.h"
#include "python/src/shutdown.h"
#include "writer/dataset_writer.h"

namespace mdsio::python {

/// From the dict that mdsio.writer makes of a writer's arguments.
WriterOptions writer_options(const nb::dict& settings);

class PyWriter {
 public:
  explicit PyWriter(std::shared_ptr<WriterHandle> handle)
      : handle_(std::move(handle)), rows_(handle_->get().schema()) {
    const DatasetWriter& writer = handle_->get();
    if (writer.evolves()) growing_rows_.emplace(writer.schema(), writer.growth());
  }

  /// Runs `work(writer)` with the GIL held and no other thread in the writer.
  template <class Work>
  auto with_writer(Work work) {
    const Lock lock(*this);
    return in_python([&] { return work(handle_->get()); });
  }

  /// Returns whether the columns have grown.
  bool write(nb::handle sample);
  void abort() {
    const Lock lock(*this);
    handle_->abort();
  }

 private:
  // The GIL alone cannot keep other threads out, because it is released whenever the writer waits.
  // It does guard `owner_`.
  class Lock {
   public:
    explicit Lock(PyWriter& writer);
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() { writer_.owner_ = nullptr; }

   private:
    PyWriter& writer_;
  };

  std::shared_ptr<WriterHandle> handle_;
  RowConverter rows_;
  std::optional<GrowingRows> growing_rows_;  // Takes the place of `rows_` if the writer evolves.
  PyThreadState* owner_ = nullptr;
};

}  // namespace mdsio::python
