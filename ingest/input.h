// The files and pipes that users name, directly or through a folder. Not thread-safe.
#pragma once

#include <memory>
#include <optional>

#include <mdsio/ingest.h>

#include "ingest/splitter.h"
#include "store/scratch.h"

namespace mdsio::records {

class Input {
 public:
  Input(std::string_view name, std::shared_ptr<Store> store, ObjectInfo info, bool in_folder);
  Input(std::string_view name, File pipe);

  /// For messages: printable, and without secrets.
  const std::string& name() const { return name_; }
  bool is_pipe() const { return pipe_ != nullptr; }
  bool in_folder() const { return in_folder_; }
  /// The size when it was listed. 0 for a pipe.
  std::uint64_t size() const { return info_.size; }
  /// The whole path or URL. Empty for a pipe.
  std::string url() const;
  /// Text that changes whenever the file does. Empty where that cannot be relied on.
  std::string version() const;

  /// Passes the bytes to `sink` from the start. A local file is read up to its listed size.
  /// A pipe is copied to disk so that it can be read again, until last_read() is called.
  Ending read(const ByteSink& sink);
  /// Promises that no read() follows the current one.
  void last_read() {
    if (pipe_) pipe_->keeps = false;
  }

  /// The bytes as a local file. A downloaded file is deleted with this object.
  struct LocalFile {
    std::string path;
    std::unique_ptr<Scratch> download;
  };
  LocalFile local_file();

 private:
  struct Pipe {
    File file;
    std::optional<Scratch> kept;
    bool keeps = true;
    bool ended = false;
  };

  void read_pipe(const ByteSink& sink);

  std::string name_;
  std::shared_ptr<Store> store_;
  ObjectInfo info_;
  bool in_folder_ = false;
  bool settled_ = false;  // Old enough that any later change gives it a new modification time.
  std::unique_ptr<Pipe> pipe_;
};

struct Inputs {
  std::vector<Input> inputs;
  std::vector<std::string> ignored;
};

/// Lists folders in natural order, skipping hidden and temporary files (is_clutter()), the files of
/// datasets, and `output`. Throws NotFound.
Inputs find_inputs(const std::vector<std::string>& given, const InputOptions& options,
                   const Store& output, const StorageOptions& output_storage);

}  // namespace mdsio::records
