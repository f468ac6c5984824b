// An export's output file. It gets its name only when it is complete, so a crash leaves nothing.
#pragma once

#include <mdsio/export.h>

#include "store/scratch.h"

namespace mdsio {

class OutputFile {
 public:
  /// Throws AlreadyExists unless the target may be overwritten.
  explicit OutputFile(const ExportTarget& target);

  /// The last part of its path or URL.
  const std::string& name() const { return name_; }
  /// Empties the file and returns it for writing.
  Scratch& restart();
  void publish();

 private:
  [[noreturn]] void refuse_existing() const;

  std::shared_ptr<Store> folder_;
  std::string name_;
  bool overwrite_;
  std::optional<Scratch> file_;
};

}  // namespace mdsio
