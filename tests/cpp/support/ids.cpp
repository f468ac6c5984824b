#include "tests/cpp/support/ids.h"

#include <numeric>

#include <mdsio/index.h>
#include <mdsio/sample.h>

#include "reader/shard/scan.h"

namespace mdsio::test {

Ids id_range(std::int64_t begin, std::int64_t end) {
  Ids ids(end - begin);
  std::iota(ids.begin(), ids.end(), begin);
  return ids;
}

WriterOptions id_options(WriterOptions options) {
  if (options.columns.empty()) options.columns = {{"id", "int"}, {"text", "str"}};
  if (!options.size_limit) options.size_limit = 1500;
  return options;
}

void write_ids(Writer& writer, const Ids& ids) {
  for (const std::int64_t id : ids) writer.write({{"id", id}, {"text", std::string(id % 50, 'x')}});
}

void write_ids(const Location& out, const Ids& ids, WriterOptions options) {
  Writer writer(out, id_options(std::move(options)));
  write_ids(writer, ids);
  writer.finish();
}

Ids stored_ids(const Location& dataset) {
  const auto store = dataset.open();
  Ids ids;
  for (const ShardEntry& shard : read_index(dataset).shards) {
    verify_shard(ShardFile::in(*store, shard));
    scan_shard(*store, shard, [&](Bytes bytes) {
      ids.push_back(Sample(shard.config->schema, bytes, nullptr).get<std::int64_t>("id"));
    });
  }
  return ids;
}

std::vector<std::uint64_t> shard_counts(const Location& dataset) {
  std::vector<std::uint64_t> counts;
  for (const ShardEntry& shard : read_index(dataset).shards) counts.push_back(shard.samples);
  return counts;
}

}  // namespace mdsio::test
