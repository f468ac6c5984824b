#include "index/shard_notes.h"

#include <algorithm>

#include <mdsio/error.h>

#include "format/number.h"

namespace mdsio {

std::string notes_to_text(std::span<const ShardEntry> shards) {
  std::string text;
  for (const ShardEntry& shard : shards) {
    if (shard.elements) text += std::to_string(*shard.elements);
    if (shard.piece_size) text += '/' + std::to_string(*shard.piece_size);
    text += ' ';
  }
  return text.size() == shards.size() ? "" : text;
}

void notes_from_text(std::string_view text, std::span<ShardEntry> shards) {
  if (text.empty()) return;
  if (std::ranges::count(text, ' ') != std::ssize(shards)) {
    throw CorruptData("the notes on the shards are not one for each");
  }
  for (ShardEntry& shard : shards) {
    const std::string_view note = text.substr(0, text.find(' '));
    const std::size_t slash = std::min(note.find('/'), note.size());
    shard.elements = parse_exactly<std::uint32_t>(note.substr(0, slash));
    if (slash < note.size())
      shard.piece_size = parse_exactly<std::uint32_t>(note.substr(slash + 1));
    text.remove_prefix(note.size() + 1);
  }
}

}  // namespace mdsio
