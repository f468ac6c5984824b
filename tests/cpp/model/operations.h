// What the model test does to datasets, each beside what it does to a list in memory.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include <mdsio/store.h>

#include "tests/cpp/model/contents.h"

namespace mdsio::test {

/// An epoch that was stopped, and what was left of it.
struct Bookmark {
  std::string checkpoint;
  Ids rest;
  bool may_be_collected = false;
};

struct Operation {
  /// What a read saw, for the caller to judge.
  struct Seen {
    std::optional<Ids> epoch;
    std::optional<Bookmark> bookmark;
  };

  std::string name;
  std::size_t dataset = 0;
  std::function<Seen(const Location&)> run;
  /// Changes the model as a success does.
  std::function<void(State&)> apply = [](State&) {};
  /// The other effects that a failure may have.
  std::vector<std::function<void(State&)>> steps;
  bool makes_durable = false;  ///< Whether success promises that.
  bool collects = false;       ///< Whether it removes old files with no grace.
  bool only_reads = false;
  bool may_fail = false;  ///< Even without trouble.
};

class OperationSource {
 public:
  /// The datasets are below `root`. `cache` is for reads.
  OperationSource(std::filesystem::path root, std::filesystem::path cache, unsigned seed);

  /// One that makes sense in `state`, which must be what the disk holds.
  Operation any(const State& state, const std::optional<Bookmark>& bookmark);
  Operation change(const State& state);
  /// On a full disk, gc can remove the files of the revisions so far and leave no entry in the log.
  void allow_for_unlogged_gc();

 private:
  unsigned below(std::size_t count) { return random_() % count; }
  std::string any_codec();
  Operation write(std::size_t dataset, bool overwrite);
  Operation run_job(const State& state);
  Operation compact(std::size_t dataset, const State& state);
  Operation erase(const State& state);
  Operation derive(const State& state);
  std::optional<Operation> go_back(const State& state);
  Operation read();
  Operation resume(const Bookmark& bookmark);

  std::filesystem::path root_;
  std::filesystem::path cache_;
  std::mt19937 random_;
  std::int64_t next_id_ = 0;
  std::map<std::string, Revision> revisions_;  // The root's that were seen, by their commit's id.
  std::set<std::string> may_be_collected_;
};

}  // namespace mdsio::test
