#include <mdsio/shard.h>

namespace mdsio {
namespace {

// Takes the next NUL-terminated field from `packed`.
std::string_view take_field(std::string_view& packed) {
  const std::string_view field = packed.substr(0, packed.find('\0'));
  packed.remove_prefix(field.size() + 1);
  return field;
}

}  // namespace

void Digests::add(std::string_view algorithm, std::string_view hex) {
  packed_.reserve(packed_.size() + algorithm.size() + hex.size() + 2);
  for (const std::string_view field : {algorithm, hex}) {
    packed_ += field.substr(0, field.find('\0'));
    packed_ += '\0';
  }
}

std::optional<std::string_view> Digests::find(std::string_view algorithm) const {
  for (std::string_view rest = packed_; !rest.empty();) {
    const std::string_view name = take_field(rest);
    if (const std::string_view hex = take_field(rest); name == algorithm) return hex;
  }
  return std::nullopt;
}

std::vector<std::pair<std::string_view, std::string_view>> Digests::list() const {
  std::vector<std::pair<std::string_view, std::string_view>> pairs;
  for (std::string_view rest = packed_; !rest.empty();) {
    const std::string_view name = take_field(rest);
    pairs.emplace_back(name, take_field(rest));
  }
  return pairs;
}

}  // namespace mdsio
