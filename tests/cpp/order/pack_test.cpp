// Packing and schedules through the public API. The Python tests have the properties.
#include <numeric>

#include <mdsio/count_tokens.h>
#include <mdsio/dataset.h>
#include <mdsio/writer.h>

#include "tests/cpp/order/walk.h"
#include "tests/cpp/support/support.h"

namespace mdsio::test {
namespace {

constexpr std::uint64_t kDocument = 10, kRow = 16;

class PackTest : public ::testing::Test {
 protected:
  PackTest() { append(0, 160); }

  /// The tokens count from 1 through the documents.
  void append(std::uint64_t first, std::uint64_t count) const {
    Writer writer(web,
                  {.columns = {{"tokens", "bytes"}}, .max_samples = 48, .mode = Mode::kAppend});
    for (std::uint64_t i = first; i < first + count; ++i) {
      Numbers tokens(kDocument);
      std::iota(tokens.begin(), tokens.end(), 1 + i * kDocument);
      writer.write(
          {{"tokens", Bytes(reinterpret_cast<const char*>(tokens.data()), 8 * kDocument)}});
    }
    writer.finish();
  }

  Dataset open() const {
    return Dataset({{.local = web, .name = "web"}}, {.batch_size = 4,
                                                     .shuffle = true,
                                                     .epoch_size = 40,
                                                     .pack = pack,
                                                     .schedule = {{0, {{"web", 1}}}}});
  }

  static void take(Epoch<Batch> epoch, Numbers& tokens) {
    for (const Batch& batch : epoch) {
      const auto values = batch["tokens"].values<std::uint64_t>();
      tokens.insert(tokens.end(), values.begin(), values.end());
    }
  }

  TempFolder folder;
  const std::filesystem::path web = folder / "web";
  const Pack pack{.column = "tokens", .length = kRow, .dtype = DType::kUInt64};
};

TEST_F(PackTest, APassGoesOnThroughEpochsAndARefresh) {
  Dataset data = open();
  Numbers tokens, expected(320 * kDocument);
  take(data.batches(0), tokens);
  append(160, 160);
  data.refresh();
  for (std::uint64_t epoch = 1; epoch < 5; ++epoch) take(data.batches(epoch), tokens);
  std::ranges::sort(tokens);
  std::iota(expected.begin(), expected.end(), 1);
  EXPECT_EQ(tokens, expected);
}

TEST_F(PackTest, ACheckpointTellsAndSkipsSteps) {
  Dataset data = open();
  Epoch<Batch> epoch = data.batches(0);
  EXPECT_EQ(epoch.next()->cu_seqlens().back(), 4 * kRow);
  const Checkpoint first = Checkpoint::from_json(epoch.checkpoint().to_json());
  EXPECT_EQ(first.step(), 1);
  epoch.next();
  const Batch third = *epoch.next();
  EXPECT_EQ(data.documents(first, 2).indices().front(), third.indices().front());
  EXPECT_EQ(data.batches(first.skipping(Numbers{1})).next()->indices(), third.indices());
}

TEST_F(PackTest, CountsWhatARunTakes) {
  const std::vector<StreamUse> uses = open().dry_run(250);
  ASSERT_EQ(uses.size(), 1);
  EXPECT_EQ(uses[0].tokens, 250 * kRow);
  EXPECT_EQ(uses[0].passes, 2.5);
  EXPECT_EQ(count_tokens(web, pack).rows, 100);
}

}  // namespace
}  // namespace mdsio::test
