// Gathering batches, and the operations on them.
#include <mdsio/index.h>

#include "tests/cpp/read/fixture.h"

namespace mdsio::test {
namespace {

using ::testing::ElementsAre;
using Positions = std::vector<std::size_t>;
using Values = std::vector<Value>;

const std::vector<std::int16_t> kNumbers{1, 2, 3, 4, 5, 6};

Value array(const Shape& shape, std::size_t count) {
  return ArrayView{
      DType::kInt16, {reinterpret_cast<const char*>(kNumbers.data()), 2 * count}, shape};
}

template <class T>
std::vector<T> values_of(const BatchColumn& column) {
  return {column.values<T>().begin(), column.values<T>().end()};
}

// Five samples of two streams, with a tag on the batch and one on its fourth sample.
Batch example() {
  const Shape one{1}, two{2}, grid{2, 3}, none{0, 4};
  const Values arrays{array(one, 1), array(grid, 6), array(none, 0), array(two, 2), array(one, 1)};
  Batch batch({10, 11, 12, 13, 14}, {1, 0, 1, 0, 1},
              {{"id", "int", Values{0, 1, 2, 3, 4}},
               {"name", "str", Values{"a", "", "ccc", "dd", "a"}},
               {"x", "ndarray:int16", arrays}});
  batch.set_tags({{"step", std::int64_t{7}}});
  batch.set_sample_tags(3, {{"hard", true}});
  return batch;
}

// Checks that `batch` is these samples of example(), in everything.
void expect_samples(const Batch& batch, const Positions& positions) {
  const Batch all = example();
  ASSERT_EQ(batch.size(), positions.size());
  EXPECT_EQ(batch.tags(), all.tags());
  for (std::size_t i = 0; i < positions.size(); ++i) {
    const std::size_t at = positions[i];
    EXPECT_EQ(batch.indices()[i], all.indices()[at]);
    EXPECT_EQ(batch.streams()[i], all.streams()[at]);
    EXPECT_EQ(batch.sample_tags(i), all.sample_tags(at));
    for (const BatchColumn& column : all.columns()) {
      EXPECT_EQ(batch[column.name()][i], column[at]);
      EXPECT_EQ(batch[column.name()].shape(i), column.shape(at));
    }
  }
}

TEST(Batch, ColumnsKnowTheirTypesAndShapes) {
  const Batch batch = example();
  EXPECT_THAT(values_of<std::int64_t>(batch["id"]), ElementsAre(0, 1, 2, 3, 4));
  EXPECT_FALSE(batch["id"].is_ragged());
  EXPECT_EQ(batch["name"][2], "ccc");
  EXPECT_THAT(batch["x"].parts().offsets, ElementsAre(0, 1, 7, 7, 9, 10));
  EXPECT_THAT(batch["x"].shape(2), ElementsAre(0, 4));
  EXPECT_ERROR(batch["id"].values<float>(), InvalidArgument, "holds int64, not float32");
  EXPECT_ERROR(batch["y"], InvalidArgument, R"(it has "id", "name", "x")");
  EXPECT_ERROR(batch["x"][5], OutOfRange, "no sample 5");
}

TEST(Batch, PartsThatDisagreeAreRefused) {
  const auto change = [](const char* column, const std::function<void(BatchColumn::Parts&)>& edit) {
    BatchColumn::Parts parts = example()[column].parts();
    edit(parts);
    return BatchColumn(parts);
  };
  EXPECT_ERROR(change("id", [](auto& p) { ++p.size; }), InvalidArgument, "do not fill");
  EXPECT_ERROR(change("id", [](auto& p) { p.dtype = DType::kInt8; }), InvalidArgument, "dtype");
  EXPECT_ERROR(change("name", [](auto& p) { p.offsets[2] = 99; }), InvalidArgument, "offsets");
  EXPECT_ERROR(change("x", [](auto& p) { ++p.dims[0]; }), InvalidArgument, "shapes");
}

TEST(Batch, SlicesShareAndSelectionsCopy) {
  const Batch batch = example();
  expect_samples(batch.slice(1, 4), {1, 2, 3});
  expect_samples(batch.slice(1, 4).slice(2, 3), {3});
  expect_samples(batch.slice(5, 5), {});
  EXPECT_EQ(batch.slice(1, 4)["x"][0].data(), batch["x"][1].data());
  expect_samples(batch.select_samples(Positions{3, 1, 3}), {3, 1, 3});
  EXPECT_ERROR(batch.slice(2, 6), OutOfRange, "from 2 to 6");
  EXPECT_ERROR(batch.select_samples(Positions{5}), OutOfRange, "no sample 5");
  EXPECT_EQ(batch.select_columns({"x", "id"}).columns().at(1).name(), "id");
  EXPECT_ERROR(batch.select_columns({"x", "x"}), InvalidArgument, "already has");
}

TEST(Batch, KeysMustBeKnownAndUnique) {
  const Batch batch = example();
  expect_samples(batch.select_keys("id", Values{3, 0}), {3, 0});
  expect_samples(batch.select_keys("name", Values{"dd", ""}), {3, 1});
  EXPECT_ERROR(batch.select_keys("id", Values{9}), InvalidArgument, "key 9 is not in");
  EXPECT_ERROR(batch.select_keys("id", Values{1, 1}), InvalidArgument, "key 1 is asked for twice");
  EXPECT_ERROR(batch.select_keys("name", Values{"a"}), InvalidArgument, "is repeated");
}

TEST(Batch, ReorderTakesOnlyAPermutation) {
  expect_samples(example().reorder(Positions{4, 2, 0, 1, 3}), {4, 2, 0, 1, 3});
  EXPECT_ERROR(example().reorder(Positions{0, 1}), InvalidArgument, "5 positions, not 2");
  EXPECT_ERROR(example().reorder(Positions{0, 1, 2, 3, 3}), InvalidArgument, "3 twice");
}

TEST(Batch, ChunksAreEvenAndConcatUndoesThem) {
  const std::vector<Batch> chunks = example().chunk(3);
  expect_samples(chunks.at(0), {0, 1});
  expect_samples(chunks.at(2), {4});
  for (std::size_t count = 1; count <= 5; ++count) {
    expect_samples(Batch::concat(example().chunk(count)), {0, 1, 2, 3, 4});
  }
  EXPECT_ERROR(example().chunk(6), InvalidArgument, "6 chunks");
  EXPECT_ERROR(example().chunk(0), InvalidArgument, "0 chunks");
  const std::vector<Batch> streams = example().chunk_by_stream();
  ASSERT_EQ(streams.size(), 2);
  expect_samples(streams[0], {1, 3});
  expect_samples(streams[1], {0, 2, 4});
}

TEST(Batch, ConcatMakesDifferentShapesRaggedAndRefusesOtherDifferences) {
  const Shape two{2}, grid{2, 3};
  const auto of = [](const char* name, const char* encoding, const Value& value) {
    return Batch({0}, {0}, {{name, encoding, Values{value}}});
  };
  const Batch a = of("x", "ndarray:int16:2", array(two, 2));
  const auto join = [&](const Batch& b) { return Batch::concat(std::vector{a, b}); };
  EXPECT_FALSE(join(a)["x"].is_ragged());
  const BatchColumn mixed = join(of("x", "ndarray:int16:2,3", array(grid, 6)))["x"];
  EXPECT_THAT(values_of<std::int16_t>(mixed), ElementsAre(1, 2, 1, 2, 3, 4, 5, 6));
  EXPECT_EQ(mixed.shape(1), grid);

  EXPECT_ERROR(join(of("y", "int", 1)), InvalidArgument, "equal columns");
  EXPECT_ERROR(join(of("x", "ndarray:float32", std::vector<float>{1})), InvalidArgument,
               "both int16 and float32");
  EXPECT_ERROR(join(of("x", "int16", 1)), InvalidArgument, "both ndarray:int16:2 and int16");
  EXPECT_ERROR(join(Batch({0}, {0})), InvalidArgument, "loaded");
  Batch later = example();
  later.set_tags({{"step", std::int64_t{8}}});
  EXPECT_ERROR(Batch::concat(std::vector{example(), later}), InvalidArgument, R"(tag "step")");
}

TEST(Batch, UnionAndAddColumnsKeepTheSamples) {
  const Batch batch = example();
  const Batch left = batch.select_columns({"id", "name"});
  expect_samples(left.union_with(batch.select_columns({"name", "x"})), {0, 1, 2, 3, 4});
  expect_samples(left.add_columns({batch["x"]}), {0, 1, 2, 3, 4});
  const Batch other_ids =
      batch.select_columns({}).add_columns({{"id", "int", Values{0, 1, 2, 3, 5}}});
  EXPECT_ERROR(batch.union_with(other_ids), InvalidArgument, R"(column "id" different)");
  EXPECT_ERROR(batch.union_with(batch.slice(0, 4)), InvalidArgument, "same samples");
  EXPECT_ERROR(batch.add_columns({batch["x"]}), InvalidArgument, "already has");
  EXPECT_ERROR(batch.add_columns({{"y", "int", Values{1}}}), InvalidArgument, "has 1 samples");
}

using Gather = ReadTest;

TEST_F(Gather, BatchesFollowTheSourceAndOutliveTheReader) {
  write(5003, {.compression = "zstd", .max_samples = 700});
  std::vector<Batch> batches;
  {
    EpochReader epoch(local(), std::make_unique<ListSource>(order(2000), 100, 2000),
                      EpochReader::Output::kBatches);
    while (auto batch = epoch.next_batch()) batches.push_back(std::move(*batch));
    EXPECT_FALSE(epoch.next_batch());
  }
  ASSERT_EQ(batches.size(), 51);
  EXPECT_EQ(batches.back().size(), 3);
  const Batch all = Batch::concat(batches);
  std::size_t i = 0;
  for (const SampleRef& expected : order(2000)) {
    ASSERT_EQ(all.indices()[i], expected.index);
    ASSERT_EQ(all["id"].values<std::int64_t>()[i], expected.index);
    ASSERT_EQ(all["text"][i++], text_of(expected.index));
  }
}

TEST_F(Gather, LoadingKeepsTagsAndAddedColumns) {
  write(100, {});
  const SampleReader reader = remote({.columns = {"text"}});
  const std::vector refs{ref(70), ref(3)};
  Batch planned = reader.unloaded_batch(refs).add_columns({{"weight", "float32", Values{0.5, 2}}});
  planned.set_sample_tags(1, {{"to", "rank 3"}});
  EXPECT_FALSE(planned.is_ready());
  EXPECT_EQ(far->requests, 0);
  const Batch loaded = reader.load(planned, refs);
  EXPECT_TRUE(loaded.is_ready());
  EXPECT_FALSE(loaded.contains("id"));
  EXPECT_EQ(loaded["text"][0], text_of(70));
  EXPECT_THAT(values_of<float>(loaded["weight"]), ElementsAre(0.5, 2));
  EXPECT_EQ(loaded.sample_tags(1), planned.sample_tags(1));
}

TEST_F(Gather, StreamsWithOtherColumnsShareABatchByTheirCommonOnes) {
  write(10, {});
  Writer writer(folder / "other", {.columns = {{"class", "str"}, {"id", "int"}}});
  writer.write({{"class", "x"}, {"id", -1}});
  writer.finish();
  const StreamShards other{
      .store = Location(folder / "other").open(),
      .shards = std::make_shared<std::vector<ShardEntry>>(read_index(folder / "other").shards)};
  const std::vector<SampleRef> refs{ref(4), {.index = 10, .shard = 1}, ref(2)};
  const auto gather = [&](std::vector<std::string> columns) {
    return SampleReader({local_stream(), other}, {.columns = std::move(columns)}).gather(refs);
  };
  EXPECT_THAT(values_of<std::int64_t>(gather({"id"})["id"]), ElementsAre(4, -1, 2));
  EXPECT_THAT(gather({"id"}).streams(), ElementsAre(0, 1, 0));
  EXPECT_ERROR(gather({}), InvalidArgument, "per_stream");
  EXPECT_ERROR(gather({"text"}), InvalidArgument, R"(sample 0 has no column "text")");
}

TEST_F(Gather, ADamagedSampleIsNamed) {
  write(10, {.hashes = std::vector<std::string>()});
  remove_checksums();
  flip_byte(shard_path(0), fs::file_size(shard_path(0)) - text_of(9).size() - 9);
  EXPECT_ERROR(local().gather(order()), CorruptData, "shard.00000.mds: sample 9: ");
}

}  // namespace
}  // namespace mdsio::test
