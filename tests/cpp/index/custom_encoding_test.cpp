// Encodings that only their writer knows.
#include <mdsio/dataset.h>
#include <mdsio/index.h>
#include <mdsio/writer.h>

#include "tests/cpp/support/support.h"

namespace mdsio {
namespace {

using namespace test;

TEST(CustomEncoding, IsWhatNoBuiltInOneMatches) {
  const std::tuple<const char*, std::optional<std::uint64_t>, const char*> cases[] = {
      {"int32", 4, "int32"},
      {"int32", std::nullopt, "custom(int32)"},
      {"str", 2, "custom(str):2"},
      {"ndarray:bool:3", 3, "custom(ndarray:bool:3):3"},
      {"custom(a):1", 1, "custom(custom(a):1):1"}};
  for (const auto& [name, size, text] : cases) {
    const Encoding encoding = Encoding::from_index(name, size);
    EXPECT_EQ(encoding.to_string(), text);
    EXPECT_EQ(Encoding::parse(text), encoding);
    EXPECT_EQ(Encoding::parse(text).name, name);
  }
  for (const char* text :
       {"custom(", "custom()", "custom(a)4", "custom(a):", "custom(a):9999999999"}) {
    EXPECT_THROW(Encoding::parse(text), InvalidArgument) << text;
  }
}

TEST(CustomEncoding, IsWrittenAndReadAsBytes) {
  const TempFolder folder;
  Writer writer(folder.path(), {.columns = {{"v", "custom(int32):2"}}});
  EXPECT_ERROR(writer.write({{"v", 7}}), InvalidValue, "is custom(int32):2, but the value is 7");
  writer.write({{"v", Encoded{"ab"}}});
  writer.finish();
  EXPECT_THAT(read_file(folder / "index.json"), testing::HasSubstr(R"(["int32"])"));
  const Sample sample = Dataset(std::vector{Stream{.local = folder.path()}}, {})[0];
  EXPECT_EQ(sample.get<std::string>("v"), "ab");
  EXPECT_THROW(sample.get<int>("v"), InvalidArgument);
}

}  // namespace
}  // namespace mdsio
