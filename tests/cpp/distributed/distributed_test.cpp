#include <atomic>

#include <mdsio/distributed.h>
#include <mdsio/gc.h>

#include "base/text.h"
#include "store/access.h"
#include "tests/cpp/support/hooked_store.h"
#include "tests/cpp/support/ids.h"
#include "tests/cpp/support/support.h"
#include "writer/arrow/columns.h"
#include "writer/arrow/rows.h"

namespace mdsio::test {
namespace {

std::string run_task(const Location& out, const DistributedWrite& write, std::int64_t partition) {
  PartWriter part(out, write.plan(), partition);
  write_ids(part, id_range(100 * partition, 100 * partition + 100));
  return part.finish();
}

TEST(Distributed, TasksNeverTouchTheIndex) {
  const TempFolder folder;
  DistributedWrite write(folder.path(), id_options());
  const auto store = std::make_shared<HookedStore>(folder.path());
  store->before = [](std::string_view operation, std::string_view key) {
    EXPECT_EQ(operation, "create");
    EXPECT_TRUE(key.starts_with("shard."));
  };
  const std::vector receipts{run_task(store, write, 1), run_task(store, write, 0)};
  EXPECT_EQ(write.commit(receipts, 2), 200);
  EXPECT_EQ(stored_ids(folder.path()), id_range(0, 200));
}

TEST(Distributed, ALostReplyPublishesOnce) {
  const TempFolder folder;
  write_ids(folder.path(), id_range(0, 100));
  const auto store = std::make_shared<HookedStore>(folder.path());
  DistributedWrite write(store, {.mode = Mode::kAppend});
  const std::vector receipts{empty_receipt(write.plan(), 0), run_task(store, write, 1)};
  store->after = [](auto, auto) { throw StoreError("no reply"); };
  EXPECT_EQ(write.commit(receipts, 2), 100);
  EXPECT_EQ(stored_ids(folder.path()), id_range(0, 200));
}

TEST(Distributed, ACollectionJustBeforeTheCommitRulesItOut) {
  const TempFolder folder;
  write_ids(folder.path(), id_range(0, 100));
  const auto store = std::make_shared<HookedStore>(folder.path());
  DistributedWrite write(store, {.mode = Mode::kAppend});
  const std::vector receipts{empty_receipt(write.plan(), 0), run_task(store, write, 1)};
  store->before = [&](std::string_view operation, std::string_view) {
    if (operation == "replace") collect_garbage(folder.path(), {.older_than = {}});
  };
  EXPECT_ERROR(write.commit(receipts, 2), Conflict, "a gc or an overwrite");
  EXPECT_EQ(stored_ids(folder.path()), id_range(0, 100));
}

TEST(StatAll, ManyKeysTakeOneListing) {
  const TempFolder folder;
  std::vector<std::string> keys;
  keys.reserve(1500);
  for (int i = 0; i < 1500; ++i) keys.push_back(cat("shard.", i));
  write_file(folder / "shard.7", "seven");
  HookedStore store(folder.path());
  std::atomic<int> requests = 0;
  store.before = [&](auto, auto) { ++requests; };
  const auto infos = stat_all(store, keys);
  EXPECT_EQ(requests, 1);
  EXPECT_EQ(std::ranges::count_if(infos, [](const auto& info) { return info.has_value(); }), 1);
  EXPECT_EQ(infos.at(7).value().size, 5);
}

TEST(WriteBatch, TakesVectorsWholeOrNotAtAll) {
  const TempFolder folder;
  Writer writer(folder.path(), id_options());
  const Ids ids = id_range(0, 100);
  std::vector<std::string> texts(100, "text");
  writer.write_batch({{"id", ids}, {"text", texts}});
  texts.back() = "\xFF";
  EXPECT_ERROR(writer.write_batch({{"id", ids}, {"text", texts}}), InvalidValue,
               "sample 199, row 99 of its batch");
  EXPECT_EQ(writer.samples(), 100);
  writer.finish();
  EXPECT_EQ(stored_ids(folder.path()), ids);
}

// Records of one int64 column: 10, null, 12.
struct Records {
  Records() {
    schema.release = [](ArrowSchema* /*schema*/) {};
    schema.children = &field_pointer;
    batch.children = &column_pointer;
  }

  std::int64_t values[3] = {10, 11, 12};
  std::uint8_t valid = 0b101;
  const void* buffers[2] = {&valid, values};
  const void* no_nulls = nullptr;
  ArrowSchema field{.format = "l", .name = "n"};
  ArrowSchema* field_pointer = &field;
  ArrowSchema schema{.format = "+s", .n_children = 1};
  ArrowArray column{.length = 3, .null_count = -1, .n_buffers = 2, .buffers = buffers};
  ArrowArray* column_pointer = &column;
  ArrowArray batch{.length = 3, .n_buffers = 1, .n_children = 1, .buffers = &no_nulls};
};

TEST(Arrow, RowsGoOnAfterABadOne) {
  Records records;
  const TempFolder folder;
  Writer writer(folder.path(), {.columns = columns_from_arrow(records.schema)});
  EXPECT_ERROR(writer.write_batch(records.schema, records.batch), InvalidValue, "row 1 of");
  ArrowRows rows(parse_record_type(records.schema), writer.schema());
  ASSERT_EQ(rows.bind(records.batch), 3);
  EXPECT_ERROR(writer.write_row(rows.row(1)), InvalidValue, "is int, but the value is null");
  EXPECT_EQ(std::get<std::int64_t>(rows.row(2)[0].get()), 12);
  EXPECT_EQ(writer.samples(), 0);
}

TEST(Arrow, OnlyNullsWithinTheSliceCount) {
  Records records;
  const ArrowType record = parse_record_type(records.schema);
  const auto has_nulls_from = [&](std::int64_t offset) {
    records.batch.offset = offset;
    records.batch.length = 3 - offset;
    std::set<std::string> with_nulls;
    find_nulls(record, records.batch, with_nulls);
    return with_nulls.contains("n");
  };
  EXPECT_TRUE(has_nulls_from(1));
  EXPECT_FALSE(has_nulls_from(2));
}

TEST(Arrow, AnArrayOfAnotherTypeIsRefused) {
  Records records;
  records.field.format = "u";
  ArrowRows rows(parse_record_type(records.schema), Schema(Columns{{"n", "str"}}));
  EXPECT_ERROR(rows.bind(records.batch), InvalidArgument, "\"n\" does not match its type");
}

TEST(Arrow, AnOwnerReleasesOnce) {
  int releases = 0;
  ArrowArray array{.release = [](ArrowArray* own) { ++*static_cast<int*>(own->private_data); },
                   .private_data = &releases};
  {
    OwnedArray first(&array);
    OwnedArray second;
    second = std::move(first);
    EXPECT_EQ(array.release, nullptr);
    EXPECT_EQ(releases, 0);
  }
  EXPECT_EQ(releases, 1);
}

}  // namespace
}  // namespace mdsio::test
