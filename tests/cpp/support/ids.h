// Small datasets whose samples are told apart by an id.
#pragma once

#include <cstdint>
#include <vector>

#include <mdsio/writer.h>

namespace mdsio::test {

using Ids = std::vector<std::int64_t>;

Ids id_range(std::int64_t begin, std::int64_t end);

/// `options` with the columns id and text, and shards of about 30 samples unless it says otherwise.
WriterOptions id_options(WriterOptions options = {});
void write_ids(Writer& writer, const Ids& ids);
/// Opens a writer with id_options(options), writes and finishes.
void write_ids(const Location& out, const Ids& ids, WriterOptions options = {});

/// Reads the shards one after the other, checking their hashes.
Ids stored_ids(const Location& dataset);
std::vector<std::uint64_t> shard_counts(const Location& dataset);

}  // namespace mdsio::test
