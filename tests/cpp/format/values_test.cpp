// Values, text and JSON.
#include <cmath>
#include <limits>

#include <mdsio/error.h>
#include <mdsio/sample.h>

#include "base/json_text.h"
#include "base/text.h"
#include "format/decode.h"
#include "format/encode.h"
#include "format/number.h"
#include "format/sample_json.h"
#include "tests/cpp/support/support.h"

namespace mdsio {
namespace {

using namespace std::string_literals;

std::string encoded(const Schema& schema, std::initializer_list<Value> values) {
  SampleEncoder encoder(schema);
  std::string sample;
  for (const Bytes part : encoder.encode({values.begin(), values.size()})) sample += part;
  return sample;
}

std::string as_json(const std::string& encoding, const Value& value) {
  const Schema schema(Columns{{"v", encoding}});
  std::string line;
  append_sample_json(line, schema, encoded(schema, {value}));
  return line.substr(6, line.size() - 8);
}

TEST(Numbers, AreStoredOnlyWhereTheyStayTheSame) {
  EXPECT_EQ(as_json("uint8", 255), "255");
  EXPECT_EQ(as_json("int", 3.0), "3");
  EXPECT_EQ(as_json("uint64", UINT64_MAX), "18446744073709551615");
  EXPECT_EQ(as_json("int64", -0x1p63), "-9223372036854775808");
  EXPECT_EQ(as_json("float32", 0.1), "0.10000000149011612");
  EXPECT_EQ(as_json("float16", 65519.0), "65504.0");
  EXPECT_EQ(as_json("float16", -INFINITY), "-Infinity");
  const std::pair<const char*, Value> refused[] = {{"uint8", 300},
                                                   {"uint8", -1},
                                                   {"int", 1.5},
                                                   {"int", NAN},
                                                   {"int", UINT64_MAX},
                                                   {"int64", 0x1p63},
                                                   {"uint64", 0x1p64},
                                                   {"float16", 1e6},
                                                   {"float16", 2049},
                                                   {"float32", 1e39},
                                                   {"float32", 16777217},
                                                   {"float64", (1LL << 53) + 1},
                                                   {"float64", INT64_MAX},
                                                   {"float32", Value()},
                                                   {"float64", "1.5"},
                                                   {"str", 5},
                                                   {"str", Value()},
                                                   {"str_int", 1.5},
                                                   {"str_float", (1LL << 53) + 1}};
  for (const auto& entry : refused) {
    EXPECT_ERROR(as_json(entry.first, entry.second), InvalidValue,
                 cat("column \"v\" is ", entry.first, ", but the value is "));
  }
}

TEST(Numbers, EveryHalfSurvivesAndTiesGoToEven) {
  for (unsigned bits = 0; bits <= 0xFFFF; ++bits) {
    const auto half = static_cast<std::uint16_t>(bits);
    const Value value = load_number(DType::kFloat16, reinterpret_cast<const char*>(&half));
    std::uint16_t back = 0;
    ASSERT_TRUE(store_number(DType::kFloat16, value, reinterpret_cast<char*>(&back)));
    ASSERT_TRUE(back == half || std::isnan(std::get<double>(value.get()))) << bits;
  }
  EXPECT_EQ(as_json("float16", 2049.0), "2048.0");
  EXPECT_EQ(as_json("float16", 2051.0), "2052.0");
}

TEST(Text, IsCheckedForItsColumn) {
  EXPECT_EQ(as_json("str", "é\n\x1b"), R"("é\n\u001b")");
  EXPECT_EQ(as_json("bytes", "\xff\x00"s), "\"/wA=\"");
  EXPECT_EQ(as_json("str_int", "-00123456789012345678901"), "-123456789012345678901");
  EXPECT_EQ(as_json("str_float", 1e16), "1e+16");
  EXPECT_EQ(as_json("str_decimal", "1.10"), "\"1.10\"");
  EXPECT_EQ(as_json("json", "[NaN,\n1]"), "[NaN, 1]");
  EXPECT_EQ(as_json("json", Value()), "null");
  EXPECT_ERROR(as_json("str", "a\xc3"), InvalidValue, "byte 1 is not UTF-8");
  EXPECT_ERROR(as_json("json", "{a}"), InvalidValue, "expected a key in double quotes at byte 1");
  EXPECT_ERROR(as_json("str_int", "1.0"), InvalidValue, "not an integer");
  EXPECT_ERROR(as_json("int", Encoded{"abc"}), InvalidValue, "3 bytes: it must have 8");
}

TEST(Arrays, KeepTypeAndShape) {
  const std::vector<std::int16_t> numbers = {1, 2, 3, 4, 5, -6};
  const Bytes data(reinterpret_cast<const char*>(numbers.data()), 12);
  const Shape shape = {2, 3};
  const ArrayView matrix{DType::kInt16, data, shape};
  for (const char* encoding : {"ndarray", "ndarray:int16", "ndarray:int16:2,3"}) {
    EXPECT_EQ(as_json(encoding, matrix), "[[1, 2, 3], [4, 5, -6]]");
  }
  EXPECT_EQ(as_json("ndarray", std::vector<float>()), "[]");
  EXPECT_ERROR(as_json("ndarray:int32", numbers), InvalidValue, "array of int16 with shape (6,)");
  EXPECT_ERROR(as_json("ndarray:int16:3,2", matrix), InvalidValue, "with shape (2, 3)");
  EXPECT_ERROR(as_json("ndarray", ArrayView{DType::kInt32, data, shape}), InvalidValue, "12 bytes");
  // Two sizes of 2^32 would wrap around to an empty array.
  const std::string wraps = "\x08\x0b"s + "\0\0\0\0\1\0\0\0"s + "\0\0\0\0\1\0\0\0"s;
  EXPECT_ERROR(as_json("ndarray", Encoded{wraps}), InvalidValue, "shape does not match");
}

TEST(Sample, GivesTypedValues) {
  const Schema schema(Columns{{"id", "int"}, {"text", "str"}, {"tokens", "ndarray:uint16"}});
  const std::vector<std::uint16_t> tokens = {7, 8};
  const std::string bytes = encoded(schema, {300, "abc", tokens});
  const Sample sample(schema, bytes, nullptr);
  EXPECT_EQ(sample.get<int>("id"), 300);
  EXPECT_EQ(sample.get<std::string_view>("text"), "abc");
  EXPECT_EQ(sample.get<std::vector<std::uint16_t>>("tokens"), tokens);
  EXPECT_EQ(sample.get<Array>("tokens").shape, Shape{2});
  EXPECT_ERROR(sample.get<std::uint8_t>("id"), InvalidArgument, "cannot be read as uint8");
  EXPECT_ERROR(sample.get<std::vector<int>>("tokens"), InvalidArgument, "an array of int32");
  EXPECT_ERROR(sample.get<int>("label"), InvalidArgument, "the columns are id=int, text=str");
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(check_sample(schema, Bytes(bytes).substr(0, size)), CorruptData);
  }
}

TEST(Encodings, BadNamesAreRefused) {
  for (const char* name : {"text", "", "ndarray:bool", "int:3", "ndarray:uint8:", "ndarray:uint8:0",
                           "ndarray:uint8:2,x", "ndarray:uint16:65536,65536"}) {
    EXPECT_ERROR(Schema(Columns{{"c", name}}), InvalidArgument, "column \"c\": ");
  }
}

TEST(Json, TakesPythonsDialectAndNothingElse) {
  for (const char* text : {"0", " [ ] ", "{}", R"({"a": [1, {"b": -Infinity}], "c": "\ud800"})",
                           "123456789012345678901234567890", "1e999", "-0.5E-3"}) {
    EXPECT_FALSE(find_json_error(text)) << text;
  }
  for (const char* text : {"", "01", "[1,]", "[1 2]", "{\"a\"}", "{\"a\":}", "[}", "nan", "1.", "-",
                           "\"\\x\"", "\"\\u12\"", "\"a\nb\"", "\"a", "1 1", "{\"a\":1,}"}) {
    EXPECT_TRUE(find_json_error(text)) << text;
  }
  EXPECT_FALSE(find_json_error(std::string(1024, '[') + std::string(1024, ']')));
  EXPECT_EQ(find_json_error(std::string(1 << 20, '['))->offset, 1024);
}

TEST(Json, WritesAsPythonDoes) {
  std::string out;
  append_json_string(out, "é\x7f😀\"");
  EXPECT_EQ(out, R"("\u00e9\u007f\ud83d\ude00\"")");
  EXPECT_EQ(python_float(1e15), "1000000000000000.0");
  EXPECT_EQ(python_float(0.0001), "0.0001");
  EXPECT_EQ(python_float(-1.5e-5), "-1.5e-05");
}

TEST(Text, SizesCountsAndOrder) {
  EXPECT_EQ(parse_size("64MiB"), 64 << 20);
  EXPECT_EQ(parse_size(" 1.5 kb"), 1536);
  EXPECT_EQ(parse_count("2m"), 2'000'000);
  EXPECT_EQ(parse_count("18446744073709551615"), UINT64_MAX);
  for (const char* text : {"", "mb", "-1", "1.5", "64xb", "1e3", "18446744073709551616"}) {
    EXPECT_ERROR(parse_size(text), InvalidArgument, "is not a size");
  }
  std::vector<std::string> names = {"p10", "p2", "p2-x", "p2/x", "p02", "a"};
  std::ranges::sort(names, natural_less);
  EXPECT_THAT(names, testing::ElementsAre("a", "p02", "p2", "p2/x", "p2-x", "p10"));
  EXPECT_EQ(printable("é\x1b[2J\xff\n\xc2\x9b"), R"(é\x1b[2J\xff\n\xc2\x9b)");
  EXPECT_EQ(shell_word("s3://b/web"), "s3://b/web");
  EXPECT_EQ(shell_word("it's $(x)\n"), R"('it'\''s $(x)\n')");
}

}  // namespace
}  // namespace mdsio
