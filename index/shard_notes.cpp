#include "index/elements.h"

#include <algorithm>

#include <mdsio/error.h>

#include "format/number.h"

namespace mdsio {

std::string elements_to_text(std::span<const ShardEntry> shards) {
  std::string text;
  for (const ShardEntry& shard : shards) {
    if (shard.elements) text += std::to_string(*shard.elements);
    text += ' ';
  }
  return text.size() == shards.size() ? "" : text;
}

void elements_from_text(std::string_view text, std::span<ShardEntry> shards) {
  if (text.empty()) return;
  if (std::ranges::count(text, ' ') != std::ssize(shards)) {
    throw CorruptData("the counts of elements are not one for each shard");
  }
  for (ShardEntry& shard : shards) {
    const std::size_t end = text.find(' ');
    shard.elements = parse_exactly<std::uint32_t>(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
}

}  // namespace mdsio
