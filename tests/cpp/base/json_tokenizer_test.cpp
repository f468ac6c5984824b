// The JSON tokenizer, and the checks and conversions built on it.
#include "base/json_tokenizer.h"

#include <gmock/gmock.h>

#include "base/json_text.h"
#include "base/text.h"

namespace mdsio {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::vector<std::string_view> tokens_of(std::string_view text) {
  std::vector<std::string_view> all;
  JsonTokenizer tokens(text);
  for (auto token = tokens.next(); !token.empty(); token = tokens.next()) all.push_back(token);
  return all;
}

TEST(JsonTokenizer, SplitsAnyText) {
  EXPECT_THAT(tokens_of(" {\"a\":[-1e3,\tNaN]}\r\n"),
              ElementsAre("{", "\"a\"", ":", "[", "-1e3", ",", "NaN", "]", "}"));
  EXPECT_THAT(tokens_of(R"("\\" "\"]")"), ElementsAre(R"("\\")", R"("\"]")"));
  EXPECT_THAT(tokens_of(R"(]x"open\")"), ElementsAre("]", "x", R"("open\")"));
  EXPECT_THAT(tokens_of(" \n"), IsEmpty());
}

TEST(JsonTokenizer, FindsTheEndOfAValueWhereverTheInputIsCut) {
  const std::string_view text = R"({"a\\": ["}\"", 12, {}]} 3)";
  for (std::size_t cut = 1; cut < text.size(); ++cut) {
    JsonTokenizer tokens(text.substr(0, cut));
    tokens.next_value();
    tokens.resume(text, tokens.offset());
    tokens.skip_to_top_level();
    EXPECT_EQ(tokens.offset(), text.size() - 2) << cut;
  }
}

TEST(JsonTokenizer, SplitsContainers) {
  EXPECT_THAT(split_json(R"({"a": [1, {}] , "b":"]"})"),
              ElementsAre("\"a\"", "[1, {}]", "\"b\"", "\"]\""));
  EXPECT_THAT(split_json("[[], 2]"), ElementsAre("[]", "2"));
  EXPECT_THAT(split_json("[ ]"), IsEmpty());
  EXPECT_EQ(respace_json("{\"a b\"\n:[1 ,2]}"), R"({"a b": [1, 2]})");
}

TEST(JsonText, ReportsWhereAndWhyTextIsInvalid) {
  const auto error_of = [](std::string_view text) {
    const JsonError error = find_json_error(text).value_or(JsonError{});
    return cat(error.offset, ": ", error.cause);
  };
  EXPECT_EQ(error_of("[1x]"), "2: expected ',' or ']'");
  EXPECT_EQ(error_of("[1.e]"), "3: expected a digit");
  EXPECT_EQ(error_of("{\"a\":1,}"), "7: expected a key in double quotes");
  EXPECT_EQ(error_of("{\"a\" 1}"), "5: expected ':'");
  EXPECT_EQ(error_of(R"("\u12")"), "5: a bad \\u escape");
  EXPECT_EQ(error_of(R"(["a\")"), "5: the text ends early");
  EXPECT_EQ(error_of("truer"), "4: more text follows the value");
  EXPECT_EQ(error_of("\"é\xED\xA0\x80\""), "3: a byte that is not UTF-8");
}

TEST(JsonText, UnquotesAllButHalfASurrogatePair) {
  EXPECT_EQ(unquote_json(R"("a\n\u00e9\ud83d\ude00")"), "a\né😀");
  for (const char* half : {R"("\ud83d")", R"("\ude00")", R"("\ud83d\u0041")"}) {
    EXPECT_EQ(unquote_json(half), std::nullopt) << half;
  }
}

}  // namespace
}  // namespace mdsio
