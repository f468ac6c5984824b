#include "cli/suggest.h"

#include <algorithm>
#include <vector>

#include "base/text.h"

namespace mdsio::cli {
namespace {

// How many characters must be added, removed, changed or swapped with a neighbour.
std::size_t count_edits(std::string_view a, std::string_view b) {
  std::vector edits(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      std::size_t& best = edits[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      best = std::min({edits[i - 1][j] + 1, edits[i][j - 1] + 1,
                       edits[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        best = std::min(best, edits[i - 2][j - 2] + 1);
      }
    }
  }
  return edits.back().back();
}

}  // namespace

std::string suggest(std::string_view word, std::span<const std::string> known) {
  const std::size_t letters = word.size() - std::min(word.size(), word.find_first_not_of('-'));
  const std::size_t allowed = letters <= 4 ? 1 : 2;
  std::size_t fewest = allowed + 1;
  std::string_view nearest;
  for (const std::string& candidate : known) {
    const std::size_t edits =
        letters >= 3 && candidate.starts_with(word) ? 1 : count_edits(word, candidate);
    if (edits >= fewest) continue;
    fewest = edits;
    nearest = candidate;
  }
  return nearest.empty() ? "" : cat(". Did you mean `", nearest, "`?");
}

}  // namespace mdsio::cli
