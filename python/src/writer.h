// A Writer for Python, which several threads may share.
#pragma once

#include <memory>
#include <optional>

#include <mdsio/writer.h>

#include "python/src/encode.h"

namespace mdsio::python {

/// From the dict that mdsio.writer makes of a writer's arguments.
WriterOptions writer_options(const nb::dict& settings);

class PyWriter {
 public:
  PyWriter(const std::string& out, const nb::dict& settings);
  explicit PyWriter(std::shared_ptr<Writer> writer);

  /// Runs `work(writer)` with the GIL held and no other thread in the writer.
  template <class Work>
  auto with_writer(Work work) {
    const Turn turn(*this);
    return work(*writer_);
  }

  void write(nb::handle sample);

 private:
  // The GIL guards `owner_`, but is let go whenever the writer waits.
  class Turn {
   public:
    explicit Turn(PyWriter& writer);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { writer_.owner_ = nullptr; }

   private:
    PyWriter& writer_;
  };

  std::shared_ptr<Writer> writer_;
  std::optional<RowConverter> rows_;
  PyThreadState* owner_ = nullptr;
};

}  // namespace mdsio::python
