#include <mdsio/dataset.h>
#include <mdsio/writer.h>

#include "tests/cpp/support/support.h"

namespace mdsio {
namespace {

TEST(Evolve, TextAndArraysKeepTheirValuesInAColumnThatBecomesJson) {
  const test::TempFolder folder;
  const std::vector<std::int16_t> pair{1, 2};
  const std::vector<std::string> texts{"null"};
  Writer writer(folder.path(), {.columns = {{"text", "str"}}, .evolve = true});
  writer.write({{"text", "1"}});
  writer.write({{"text", Value()}});
  writer.write({{"text", "2"}});
  writer.write_batch({{"text", texts}});
  writer.write({{"text", pair}});
  writer.finish();

  const Batch batch = Dataset(folder.path()).load(Batch({0, 1, 2, 3, 4}, {0, 0, 0, 0, 0}));
  const std::vector<Bytes> expected{R"("1")", "null", R"("2")", R"("null")", "[1, 2]"};
  for (std::size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(batch["text"][i], expected[i]);
    EXPECT_EQ(batch["text"].is_null(i), i == 1);
  }
}

TEST(Evolve, NumbersWidenAndANewColumnIsNullBefore) {
  const test::TempFolder folder;
  Writer writer(folder.path(), {.evolve = true});
  EXPECT_ERROR(writer.write({}), InvalidValue, "it has no key");
  writer.write({{"a", 1}});
  const std::vector<Value> half{0.5};
  writer.write_row(half);
  EXPECT_ERROR(writer.write({{"a", 1}, {"b", 1}, {"b", 2}}), InvalidValue, "given twice");
  EXPECT_ERROR(writer.write({{"a", "text"}, {"b", 1}}), InvalidValue, "sample 2");
  EXPECT_EQ(writer.schema().describe(), "a=float64");
  writer.write({{"a", 2}, {"b", 7}});
  writer.finish();

  const Dataset data(folder.path());
  EXPECT_EQ(data.streams()[0].evolved_columns, (Columns{{"a", "float64"}, {"b", "int"}}));
  const Batch batch = data.load(Batch({0, 1, 2}, {0, 0, 0}));
  EXPECT_EQ(batch["a"].values<double>()[0], 1.0);
  EXPECT_TRUE(batch["b"].is_null(1));
  EXPECT_EQ(batch["b"].values<std::int64_t>(2)[0], 7);
  EXPECT_ERROR(batch["b"].values<std::int64_t>(), InvalidArgument, "has nulls");
}

}  // namespace
}  // namespace mdsio
