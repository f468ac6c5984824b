// The value of the key "mdsio" to and from text. docs/format.md describes it.
#pragma once

#include <string>

#include <mdsio/index.h>

namespace mdsio {

/// Sets the state of `index`, whose shards must be parsed already. A newer format version sets
/// read_only_reason instead, and a state for another shard list is ignored. Throws CorruptData.
void parse_state(std::string_view text, Index& index);
std::string serialize_state(const Index& index, const std::string& fingerprint);

/// The contents of an InputList's file. Throws CorruptData.
std::vector<InputRecord> parse_input_list(std::string_view text);
std::string serialize_input_list(const std::vector<InputRecord>& inputs);

}  // namespace mdsio
