#include "export/output_file.h"

#include "base/text.h"
#include "index/names.h"
#include "store/local/durable_file.h"
#include "upload/upload_queue.h"

namespace mdsio {

OutputFile::OutputFile(const ExportTarget& target) : overwrite_(target.overwrite) {
  const Location file(target.file);
  const std::string url = file.open(target.storage)->url();
  const auto folder = file.parent();
  if (!folder) throw InvalidArgument(cat(url, ": this does not name a file"));
  folder_ = folder->open(target.storage);
  name_ = basename_of(url);
  if (!overwrite_ && folder_->stat(name_)) refuse_existing();
}

void OutputFile::refuse_existing() const {
  throw AlreadyExists(cat(folder_->url(name_),
                          ": the file exists. Use --overwrite (overwrite=True) to replace it"));
}

Scratch& OutputFile::restart() {
  const auto local = folder_->local_path({});
  file_.reset();
  if (local) {
    make_folder(*local);
  } else {
    folder_->check_writable(true);
  }
  return file_.emplace(local ? *local : std::filesystem::temp_directory_path());
}

void OutputFile::publish() {
  if (overwrite_) folder_->remove(name_);
  const auto local = folder_->local_path(name_);
  if (local && link_durably(file_->file(), *local)) return;
  if (!put_with_retries(*folder_, name_, *file_, 0, false)) refuse_existing();
}

}  // namespace mdsio
