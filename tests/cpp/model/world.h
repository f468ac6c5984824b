// Runs operations on real datasets under faults, and holds the results against the model.
#pragma once

#include <set>
#include <variant>

#include "tests/cpp/model/cluster.h"
#include "tests/cpp/model/disk.h"
#include "tests/cpp/model/operations.h"
#include "tests/cpp/model/troubled_store.h"

namespace mdsio::test {

using Fault = std::variant<StoreFault, DiskFault>;

struct Trouble {
  std::optional<Fault> fault;
  unsigned fault_at = 0;
  /// Another writer's whole operation, before the store operation `rival_at`.
  std::optional<Operation> rival;
  unsigned rival_at = 0;
  bool local = true;  ///< For a read: false makes it go through the cache.
  /// The operation runs on this host of the Cluster and the rival on the next. `rival_at` then
  /// counts system calls, so that the rival also comes in the middle of a commit.
  std::optional<unsigned> host;
};

/// Its methods throw Violation.
class World {
 public:
  struct Model {
    State state;
    /// For each dataset, what it has held since the last promise of durability.
    std::array<std::set<Contents>, kFolders.size()> since_promise{
        {{Contents()}, {Contents()}, {Contents()}}};
    std::optional<Bookmark> bookmark;
    std::string history;
  };
  struct Saved {
    Disk::Image image;
    Model model;
  };
  struct Struck {
    bool fault = false;
    bool rival = false;
  };

  World(const std::filesystem::path& root, unsigned seed)
      : root_(root), disk_(root, seed), cluster_(root) {}

  const Model& model() const { return model_; }

  Struck step(const Operation& operation, const Trouble& trouble = {});
  void cut_power();

  Saved save() const { return {disk_.image(), model_}; }
  void restore(const Saved& saved);

 private:
  struct Attempt;

  Attempt attempt(const Operation& operation, const Location& location);
  void judge_read(const Attempt& read, const std::set<State>& states);
  void compare(const std::set<State>& allowed);
  void compare_after_cut();

  std::filesystem::path root_;
  Disk disk_;
  Cluster cluster_;
  Model model_;
};

}  // namespace mdsio::test
