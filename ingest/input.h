// The files and pipes that users name, directly or through a folder. Not thread-safe.
#pragma once

#include <exception>
#include <memory>
#include <optional>

#include <mdsio/ingest.h>

#include "ingest/splitter.h"
#include "store/scratch.h"

namespace mdsio::records {

class Input {
 public:
  /// `info.key` is the file's path in `store`: the folder that was named, or else its own.
  Input(std::string_view name, std::shared_ptr<Store> store, ObjectInfo info, bool in_folder);
  Input(std::string_view name, File pipe);

  /// For messages: printable, and without secrets.
  const std::string& name() const { return name_; }
  bool is_pipe() const { return pipe_ != nullptr; }
  bool in_folder() const { return in_folder_; }
  const std::string& key() const { return info_.key; }
  /// The fields that the names of its folders add to each row.
  Bytes partition() const { return partition_; }
  /// The size when it was listed. 0 for a pipe.
  std::uint64_t size() const { return info_.size; }
  /// The whole path or URL. Empty for a pipe.
  std::string url() const;
  /// A hash that changes whenever the file does. Empty where that cannot be relied on.
  std::string stamp() const;

  /// Passes the bytes to `sink` from the start. A local file is read up to its listed size.
  /// A pipe is copied to disk so that it can be read again, until last_read() is called.
  Ending read(const ByteSink& sink);
  /// Promises that no read() follows the current one.
  void last_read() {
    if (pipe_) pipe_->keeps = false;
  }

  /// The path of the bytes as a local file. A download is kept until release().
  std::string local_file();
  void release() { download_.reset(); }

  /// The error that stopped the inference of its columns, if any. None of its rows is then taken.
  std::exception_ptr failure;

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
  std::string partition_;
  std::unique_ptr<Scratch> download_;
};

/// For a record's `source`. Empty for empty text.
std::string short_hash(const std::string& text);

}  // namespace mdsio::records
