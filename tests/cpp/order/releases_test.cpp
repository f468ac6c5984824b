// The checkpoints in tests/releases resume. The Python tests check that too, but only these run on
// aarch64, where the orders and the stored bytes must be those of x86-64.
#include <nlohmann/json.hpp>

#include <mdsio/dataset.h>

#include "tests/cpp/support/support.h"

namespace mdsio {
namespace {

using nlohmann::json;

Stream saved_stream(const json& saved, const std::filesystem::path& release) {
  Stream stream{.local = release / saved.at("local").get<std::string>(),
                .tag = saved.value("revision", ""),
                .view = saved.value("view", ""),
                .name = saved.value("name", "")};
  if (saved.contains("proportion")) stream.proportion = saved["proportion"].get<double>();
  if (saved.contains("repeat")) stream.repeat = saved["repeat"].get<double>();
  return stream;
}

// The checkpoint brings the other settings.
DatasetOptions saved_options(const json& saved) {
  DatasetOptions options{.batch_size = saved.at("batch_size"), .shuffle = saved.at("shuffle")};
  if (saved.contains("epoch_size")) options.epoch_size = saved["epoch_size"].get<std::uint64_t>();
  for (const json& stage : saved.value("schedule", json::array())) {
    options.schedule.push_back({stage[0], stage[1]});
  }
  if (const json pack = saved.value("pack", json()); !pack.is_null()) {
    options.pack = {
        .column = pack["column"],
        .length = pack["length"],
        .separator = pack["separator"].get<std::int64_t>(),
        .method = pack["method"] == "concat" ? Pack::Method::kConcat : Pack::Method::kBestFit};
  }
  return options;
}

TEST(Releases, CheckpointsResume) {
  std::size_t resumed = 0;
  for (const auto& release : std::filesystem::directory_iterator(MDSIO_RELEASES)) {
    if (!std::filesystem::exists(release.path() / "expected.json")) continue;
    const json expected = json::parse(test::read_file(release.path() / "expected.json"));
    for (const json& saved : expected["checkpoints"]) {
      std::vector<Stream> streams;
      for (const json& stream : saved["streams"]) streams.push_back(saved_stream(stream, release));
      const DatasetOptions options = saved_options(saved["options"]);
      Dataset dataset(streams, options);
      json rest = json::array();
      for (const Batch& batch : dataset.batches(Checkpoint::from_json(saved["state"].dump()))) {
        for (std::size_t i = 0; i < batch.size(); ++i) {
          rest.push_back(options.pack ? json(batch["tokens"].values<std::uint16_t>(i))
                                      : json(batch["id"].values<std::int64_t>()[i]));
        }
      }
      EXPECT_EQ(rest, saved["rest"]) << release.path() << ": " << saved["options"];
      ++resumed;
    }
  }
  EXPECT_GE(resumed, 10);
}

}  // namespace
}  // namespace mdsio
