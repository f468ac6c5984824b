#include "index/undo.h"

#include <algorithm>

#include "store/access.h"

namespace mdsio {
namespace {

// About so many bytes of the index: several hundred entries.
constexpr std::size_t kMaxBytes = 48 << 10;

std::size_t size_of(const Undo& undo) {
  std::size_t items = 2 + undo.covered.size() + 2 * undo.jobs.size();
  if (undo.report) items += 1 + undo.report->rejected.size() + undo.report->counters.size();
  std::size_t cursors = 0;
  for (const auto& [name, job] : undo.jobs) cursors += job && job->cursor ? job->cursor->size() : 0;
  return 32 * items + cursors;
}

Report counts_of(const Report& report) {
  return {report.accepted, report.rejected, report.counters};
}

std::map<std::string, std::uint64_t> coverage_of(const IndexState& state) {
  std::map<std::string, std::uint64_t> covered;
  for (const auto& [name, view] : state.views) covered[view.id] = view.covered;
  for (const ColumnGroup& group : state.groups) covered[group.id] = group.covered;
  return covered;
}

// Joins the two neighbours with the shortest pause between them, for their age. So the many commits
// of one delivery become one entry long before two deliveries do.
void join_closest(std::vector<Undo>& undo) {
  const auto pause_before = [&](std::size_t i) {
    const auto pause = std::max<std::int64_t>((undo[i].begin - undo[i - 1].end).count(), 1);
    const auto age = std::max<std::int64_t>((undo.back().end - undo[i].begin).count(), 1);
    return static_cast<double>(pause) / static_cast<double>(age);
  };
  std::size_t best = 1;
  for (std::size_t i = 2; i < undo.size(); ++i) {
    if (pause_before(i) < pause_before(best)) best = i;
  }
  Undo &older = undo[best - 1], &newer = undo[best];
  older.last = newer.last;
  older.end = newer.end;
  older.jobs.merge(newer.jobs);
  older.covered.merge(newer.covered);
  if (!older.report) older.report = std::move(newer.report);
  undo.erase(undo.begin() + static_cast<std::ptrdiff_t>(best));
}

}  // namespace

void record_undo(const IndexState& before, IndexState& after) {
  const Time time = now();
  Undo undo{.first = after.revision, .last = after.revision, .begin = time, .end = time};
  // Only a new lineage removes a job.
  for (const auto& [name, job] : after.jobs) {
    const auto old = before.jobs.find(name);
    if (old == before.jobs.end()) {
      undo.jobs[name] = std::nullopt;
    } else if (old->second != job) {
      undo.jobs[name] = old->second;
    }
  }
  if (counts_of(before.report) != counts_of(after.report)) undo.report = counts_of(before.report);
  const auto covered = coverage_of(after);
  for (const auto& [id, samples] : coverage_of(before)) {
    if (covered.contains(id) && covered.at(id) != samples) undo.covered[id] = samples;
  }
  if (undo.jobs.empty() && !undo.report && undo.covered.empty()) return;
  after.undo.push_back(std::move(undo));
  const auto is_too_large = [&] {
    std::size_t size = 0;
    for (const Undo& entry : after.undo) size += size_of(entry);
    return size > kMaxBytes;
  };
  // A few entries stay even where cursors are long.
  while (after.undo.size() > 8 && is_too_large()) join_closest(after.undo);
}

void rewind(IndexState& state, std::uint64_t revision, std::uint64_t samples) {
  auto covered = coverage_of(state);
  for (; !state.undo.empty() && state.undo.back().first > revision; state.undo.pop_back()) {
    const Undo& undo = state.undo.back();
    for (const auto& [name, job] : undo.jobs) {
      state.jobs.erase(name);
      if (job) state.jobs[name] = *job;
    }
    if (const auto& old = undo.report) {
      state.report = {old->accepted, old->rejected, old->counters, std::move(state.report.rejects)};
    }
    for (const auto& [id, before] : undo.covered) covered[id] = before;
  }
  const auto is_later = [&](const auto& made) { return made.revision > revision; };
  std::erase_if(state.views, [&](const auto& view) { return is_later(view.second); });
  std::erase_if(state.groups, is_later);
  std::erase_if(state.log, is_later);
  for (auto& [name, view] : state.views) view.covered = std::min(covered[view.id], samples);
  for (ColumnGroup& group : state.groups) group.covered = std::min(covered[group.id], samples);
  state.revision = revision;
}

}  // namespace mdsio
