// What tags and revert share: making a commit name the files of an earlier revision again.
// Not thread-safe.
#pragma once

#include "index/needed_files.h"
#include "index/revisions.h"

namespace mdsio {

class Restorer {
 public:
  /// `current` is the index as last read. Throws as load_revision() does.
  Restorer(std::shared_ptr<Store> store, const Index& current, const RevisionName& name);

  /// The revision's index, without its tags and its retired files.
  Index& index() { return past_.index; }
  std::uint64_t samples() const { return past_.samples; }

  /// Makes index() hold exactly the revision. Its last shard, views and groups may have grown
  /// since, and are then stored again without the later samples.
  void trim();
  /// Notes a file that the caller has stored for index().
  void add_new_file(const std::string& file) { new_files_.push_back(file); }

  /// For a Change: returns the files that index() needs. Throws NotFound or Conflict unless gc
  /// is sure to leave them all, if a commit after `current` names them.
  FileNames check(const Index& current);
  NeededFiles& needed() { return needed_; }

 private:
  std::shared_ptr<Store> store_;
  RevisionName name_;
  std::uint64_t gc_revision_;
  bool is_exact_;
  PastIndex past_;
  std::vector<std::string> new_files_;
  NeededFiles needed_{*store_};
};

/// Throws InvalidArgument unless `name` will do for a tag or a view.
void check_name(std::string_view kind, const std::string& name);

/// Whether a user means `text` as the number of a revision, and not as a tag such as 2027-01-01.
inline bool is_revision_number(std::string_view text) {
  const bool has_sign = text.starts_with('+') || text.starts_with('-');
  return text.find_first_not_of("0123456789", has_sign ? 1 : 0) == std::string_view::npos;
}

}  // namespace mdsio
