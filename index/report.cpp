#include "index/report.h"

#include <algorithm>
#include <unordered_set>

#include <mdsio/warning.h>

#include "base/text.h"
#include "index/index_json.h"
#include "index/names.h"
#include "store/access.h"
#include "store/scratch.h"

namespace mdsio {
namespace {

// Every reader parses the list of files, so it must not grow with each run of a cron job.
constexpr std::size_t kMaxSmallRejectsFiles = 100;
constexpr std::uint64_t kSmallRejectsBytes = 16 << 20;

std::uint64_t checked_sum(std::uint64_t total, std::uint64_t amount, std::string_view name) {
  if (amount > kMaxCount - total) {
    throw InvalidArgument(cat("the counter ", quote(name), " would pass its limit of 2^62"));
  }
  return total + amount;
}

Scratch join(Store& store, std::span<const RejectsFile> files) {
  Scratch joined;
  read_rejects_files(store, files, [&](Bytes bytes) { joined.append(bytes); });
  return joined;
}

RejectsFile store_rejects(Store& store, const Payload& rows, std::uint64_t revision = 0) {
  return {create_unique(store, rejects_name, rows), rows.size(), revision};
}

std::vector<RejectsFile> rejects_of_parts(const std::map<std::string, Report>& reports) {
  std::vector<std::string> folders;
  folders.reserve(reports.size());
  for (const auto& part : reports) folders.push_back(part.first);
  std::ranges::sort(folders, natural_less);
  std::vector<RejectsFile> files;
  for (const std::string& folder : folders) {
    std::ranges::copy(reports.at(folder).rejects, std::back_inserter(files));
  }
  return files;
}

void erase_within(std::map<std::string, Report>& reports, const std::string& folder) {
  reports.erase(folder);
  reports.erase(reports.lower_bound(folder + '/'), reports.lower_bound(folder + char{'/' + 1}));
}

}  // namespace

void add_count(std::map<std::string, std::uint64_t>& counts, const std::string& name,
               std::uint64_t amount) {
  const auto found = counts.find(name);
  if (found == counts.end()) {
    counts.emplace(name, checked_sum(0, amount, name));
  } else {
    found->second = checked_sum(found->second, amount, name);
  }
}

void Report::add_counts(const Report& other) {
  accepted = checked_sum(accepted, other.accepted, "accepted");
  for (const auto& [reason, rows] : other.rejected) add_count(rejected, reason, rows);
  for (const auto& [name, amount] : other.counters) add_count(counters, name, amount);
}

std::uint64_t Report::rejected_rows() const {
  std::uint64_t rows = 0;
  for (const auto& reason : rejected) rows += reason.second;
  return rows;
}

Report Index::report() const {
  Report total = state.report;
  for (const auto& part : state.part_reports) total.add_counts(part.second);
  if (state.part_rejects) total.rejects.insert(total.rejects.begin(), *state.part_rejects);
  return total;
}

std::vector<std::string> side_files(const IndexState& state) {
  std::vector<std::string> files;
  if (state.part_rejects) files.push_back(state.part_rejects->file);
  for (const RejectsFile& rejects : state.report.rejects) files.push_back(rejects.file);
  for (const InputList& list : state.input_lists) files.push_back(list.file);
  return files;
}

void clear_records(IndexEdit& edit) {
  IndexState& state = edit.index.state;
  for (const std::string& file : side_files(state)) edit.retire(file);
  state.inputs.clear();
  state.input_lists.clear();
  state.report = {};
  state.part_reports.clear();
  state.part_rejects.reset();
}

void read_rejects_files(Store& store, std::span<const RejectsFile> files, const ByteSink& sink) {
  for (const RejectsFile& rejects : files) {
    try {
      store.read(rejects.file, {}, [&](std::uint64_t /*offset*/, Bytes bytes) { sink(bytes); });
    } catch (const NotFound&) {
      warn(cat(store.url(rejects.file), ": this rejects file is gone, so it is left out"));
    }
  }
}

void add_rejects(Store& store, const Payload& rows, IndexEdit& edit) {
  std::vector<RejectsFile>& files = edit.index.state.report.rejects;
  const auto is_small = [](const RejectsFile& file) { return file.bytes < kSmallRejectsBytes; };
  std::vector<RejectsFile> small;
  std::ranges::copy_if(files, std::back_inserter(small), is_small);
  if (small.size() >= kMaxSmallRejectsFiles) {
    std::erase_if(files, is_small);
    files.push_back(store_rejects(store, join(store, small), small.front().revision));
    for (const RejectsFile& rejects : small) edit.retire(rejects.file);
  }
  files.push_back(store_rejects(store, rows, edit.index.state.revision));
}

bool merge_reports(Store& root, std::span<const Part> parts, std::span<const std::string> removed,
                   bool dry_run, IndexEdit& edit) {
  IndexState& state = edit.index.state;
  std::map<std::string, Report> reports = state.part_reports;
  // A part that is gone may have had shards in subfolders, or rejects and no shards.
  std::unordered_set<std::string_view> found;
  for (const Part& part : parts) found.insert(part.folder);
  for (const std::string& folder : removed) erase_within(reports, folder);
  std::erase_if(reports, [&](const auto& part) {
    return !found.contains(part.first) && !root.stat(cat(part.first, '/', kIndexName));
  });
  for (const Part& part : parts) {
    Report report = part.index.report();
    for (RejectsFile& rejects : report.rejects) rejects.file.insert(0, part.folder + '/');
    erase_within(reports, part.folder);
    if (report != Report()) reports[part.folder] = std::move(report);
  }
  if (reports == state.part_reports) return false;

  const std::vector<RejectsFile> files = rejects_of_parts(reports);
  if (files != rejects_of_parts(state.part_reports)) {
    if (state.part_rejects) edit.retire(state.part_rejects->file);
    state.part_rejects.reset();
    if (!files.empty() && !dry_run) state.part_rejects = store_rejects(root, join(root, files));
  }
  state.part_reports = std::move(reports);
  return true;
}

bool copy_report(Store& source, const Report& report, Store& target, IndexEdit& edit) {
  Report& own = edit.index.state.report;
  Report copy = report;
  copy.rejects = own.rejects;
  if (copy == own) return false;
  for (const RejectsFile& rejects : own.rejects) edit.retire(rejects.file);
  copy.rejects.clear();
  if (!report.rejects.empty()) {
    copy.rejects.push_back(store_rejects(target, join(source, report.rejects)));
  }
  own = std::move(copy);
  return true;
}

}  // namespace mdsio
