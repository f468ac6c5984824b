#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <atomic>

#include <mdsio/gc.h>
#include <mdsio/ingest.h>

#include "base/json_text.h"
#include "base/text.h"
#include "ingest/row_reader.h"
#include "tests/cpp/support/hooked_store.h"
#include "tests/cpp/support/ids.h"
#include "tests/cpp/support/support.h"

namespace mdsio::test {
namespace {

class Ingest : public ::testing::Test {
 protected:
  std::string write_lines(std::string_view name, const Ids& ids, std::string_view end = "") {
    std::string text;
    for (const std::int64_t id : ids) text += cat(R"({"id": )", id, R"(, "text": "t"})", '\n');
    write_file(folder / name, cat(text, end));
    return folder / name;
  }

  // Runs `rival` between the first commit's reading of the index and its write.
  void race(std::function<void()> rival) {
    store->before = [this, rival = std::move(rival)](std::string_view operation,
                                                     std::string_view key) {
      const bool writes = operation == "create" || operation == "replace";
      if (writes && key == "index.json" && !raced.exchange(true)) rival();
    };
  }

  TempFolder folder;
  std::filesystem::path out = folder / "d";
  std::shared_ptr<HookedStore> store = std::make_shared<HookedStore>(out);
  std::atomic<bool> raced = false;
  IngestOptions small_shards{.writer = {.max_samples = 10}, .reject = true};
};

TEST_F(Ingest, ARivalThatWritesTheSameRecordsIsNoticed) {
  const std::string file = write_lines("a", id_range(0, 95), "bad\n");
  race([&] { ingest(out, {file}, small_shards); });
  const IngestResult result = ingest(store, {file}, small_shards);
  EXPECT_EQ(result.report.accepted, 0U);
  EXPECT_EQ(result.known_rows, 96U);
  EXPECT_EQ(stored_ids(out), id_range(0, 95));
  EXPECT_EQ(read_index(out).report().rejected_rows(), 1U);
}

TEST_F(Ingest, TheLoserOfARaceAddsWhatTheRivalLeft) {
  race([&] { ingest(out, {write_lines("shorter", id_range(0, 33))}); });
  EXPECT_EQ(ingest(store, {write_lines("a", id_range(0, 95))}, small_shards).report.accepted, 62U);
  EXPECT_EQ(stored_ids(out), id_range(0, 95));
}

TEST_F(Ingest, ARivalWithAnotherInputIsNoConflict) {
  race([&] { ingest(out, {write_lines("other", id_range(0, 5))}); });
  // With a job, a conflict would be thrown.
  ingest(store, {write_lines("a", id_range(5, 20))}, {.writer = {.job = "j"}});
  EXPECT_EQ(stored_ids(out), id_range(0, 20));
}

TEST_F(Ingest, AnOverwriteMeanwhileLosesNoRow) {
  ingest(out, {write_lines("a", id_range(1, 5))});
  race([&] { write_ids(out, Ids{0}, {.mode = Mode::kOverwrite}); });
  ingest(store, {write_lines("a", id_range(1, 9))});
  EXPECT_EQ(stored_ids(out), id_range(0, 9));
}

TEST_F(Ingest, ACollectionMeanwhileLosesNoRejects) {
  ingest(out, {write_lines("a", id_range(0, 5))});
  race([&] { collect_garbage(out, {.older_than = {}}); });
  const auto result = ingest(store, {write_lines("b", {}, "bad\n")}, {.reject = true});
  ASSERT_EQ(result.report.rejects.size(), 1U);
  EXPECT_THAT(read_file(out / result.report.rejects[0].file), ::testing::HasSubstr("\"bad\""));
}

TEST_F(Ingest, AFaultAtAnyWriteIsMendedByARerun) {
  const std::string file = write_lines("a", id_range(0, 35), "bad\n");
  for (int allowed = 0;; ++allowed) {
    std::filesystem::remove_all(out);
    std::atomic<int> left = allowed;
    store->after = [&](std::string_view, std::string_view) {
      if (left-- <= 0) throw AccessDenied("the reply was lost");
    };
    try {
      ingest(store, {file}, small_shards);
    } catch (const AccessDenied& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr(" added"));
    }
    ingest(out, {file}, small_shards);
    EXPECT_EQ(stored_ids(out), id_range(0, 35));
    EXPECT_EQ(read_index(out).report().rejected_rows(), 1U);
    if (left >= 0) break;
  }
}

RC_GTEST_PROP(RowReader, FindsTheRowsHoweverTheBytesArrive, ()) {
  const auto texts = *rc::gen::nonEmpty(rc::gen::container<std::vector<std::string>>(
      rc::gen::container<std::string>(rc::gen::elementOf(std::string("\\\"{}[],\n a")))));
  const bool as_array = *rc::gen::arbitrary<bool>();
  // Moves the end of the first block across the rows.
  std::string file = std::string(as_array ? "[{}" : "{}\n") +
                     std::string(records::kRowGroupBytes - *rc::gen::inRange(0, 200), ' ');
  std::vector<std::string> expected = {"{}"};
  for (const std::string& text : texts) {
    std::string& row = expected.emplace_back(as_array ? "{\n\"a\": [" : "{\"a\": [");
    append_json_string(row, text);
    row += "]}";
    file += (as_array ? "," : "\r\n") + row;
  }
  if (as_array) file += ']';

  std::vector<std::string> rows;
  records::RowReader reader("in", InputFormat::kAuto, false, [&](records::RowGroup& block) {
    for (const records::Row& row : block.rows) rows.emplace_back(block[row]);
  });
  const auto step = *rc::gen::inRange<std::size_t>(7, 5000);
  for (std::size_t at = 0; at < file.size(); at += step) reader.write(Bytes(file).substr(at, step));
  RC_ASSERT(reader.finish(records::Ending::kOpen).empty());
  RC_ASSERT(rows == expected);
}

}  // namespace
}  // namespace mdsio::test
