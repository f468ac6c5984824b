#include "index/history.h"

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "index/index_json.h"
#include "store/access.h"

namespace mdsio {
namespace {

constexpr std::size_t kLogLength = 1000;

void add_to_history(std::vector<EarlierRevisions>& history, const LogEntry& entry) {
  if (history.empty() || history.back().lineage != entry.lineage ||
      history.back().first + history.back().count != entry.revision ||
      history.back().samples > entry.samples) {
    history.push_back({.lineage = entry.lineage, .first = entry.revision});
  }
  EarlierRevisions& earlier = history.back();
  earlier.added += cat(entry.samples - earlier.samples, ' ');
  earlier.samples = entry.samples;
  ++earlier.count;
}

std::uint64_t samples_at(const Store& store, const EarlierRevisions& earlier,
                         std::uint64_t revision) {
  const char *at = earlier.added.data(), *end = at + earlier.added.size();
  std::uint64_t samples = 0;
  for (std::uint64_t number = earlier.first; number <= revision; ++number) {
    std::uint64_t added = 0;
    const auto [after, error] = std::from_chars(at, end, added);
    if (error != std::errc() || after == end || added > earlier.samples - samples) {
      throw CorruptData(
          cat(store.url(kIndexName), ": its history is damaged at revision ", number));
    }
    samples += added;
    at = after + 1;
  }
  return samples;
}

}  // namespace

void log_commit(Index& index, std::string id, std::string_view operation) {
  IndexState& state = index.state;
  state.log.push_back({.id = std::move(id),
                       .revision = state.revision,
                       .time = now(),
                       .operation = std::string(operation),
                       .samples = index.samples(),
                       .lineage = state.lineage});
  const std::size_t excess = state.log.size() - std::min(state.log.size(), kLogLength);
  for (std::size_t i = 0; i < excess; ++i) add_to_history(state.history, state.log[i]);
  state.log.erase(state.log.begin(), state.log.begin() + static_cast<std::ptrdiff_t>(excess));
  std::erase_if(state.history, [&](const EarlierRevisions& earlier) {
    const auto is_of_it = [&](const auto& tag) { return tag.second.lineage == earlier.lineage; };
    return earlier.lineage != state.lineage && std::ranges::none_of(state.tags, is_of_it) &&
           std::ranges::count(state.retired, earlier.lineage, &RetiredFile::lineage) == 0;
  });
}

DatasetVersion version_of_revision(const Store& store, const Index& index, std::uint64_t revision) {
  const IndexState& state = index.state;
  if (revision == state.revision) return {state.lineage, index.samples()};
  for (const LogEntry& entry : state.log) {
    if (entry.revision == revision) return {entry.lineage, entry.samples};
  }
  for (const EarlierRevisions& earlier : state.history) {
    if (revision < earlier.first || revision - earlier.first >= earlier.count) continue;
    return {earlier.lineage, samples_at(store, earlier, revision)};
  }
  std::uint64_t oldest = state.log.empty() ? 0 : state.log.front().revision;
  if (!state.history.empty()) oldest = state.history.front().first;
  throw InvalidArgument(cat(store.url(), ": there is no revision ", revision, "; the log has ",
                            oldest, " to ", state.revision));
}

}  // namespace mdsio
