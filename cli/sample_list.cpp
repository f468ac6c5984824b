#include "cli/sample_list.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "base/file.h"
#include "base/text.h"
#include "store/http/url.h"

namespace mdsio::cli {
namespace {

// Stricter than `mds cat`: negative numbers and open ranges are errors, and nothing is clamped.
SampleRange parse_range(std::string_view item, std::string_view source) {
  const auto number = [&](std::string_view digits) {
    const auto value = net::parse_unsigned(digits);
    if (!value || *value > INT64_MAX) {
      throw UsageError(cat(source, ": ", quote(item), " is not a number or a range like 10:20"));
    }
    return *value;
  };
  const std::size_t colon = item.find(':');
  const std::uint64_t begin = number(item.substr(0, colon));
  return {begin, colon == Bytes::npos ? begin + 1 : number(item.substr(colon + 1))};
}

std::string read_text(const std::string& path) {
  const File file =
      path == "-" ? File(::dup(STDIN_FILENO), "standard input") : File(path, O_RDONLY);
  std::string text;
  char chunk[1 << 16];
  while (const ssize_t count = TEMP_FAILURE_RETRY(::read(file.fd(), chunk, sizeof chunk))) {
    if (count < 0) throw_system_error(errno, file.path(), "read");
    text.append(chunk, count);
  }
  return text.erase(0, bom_size(text));
}

}  // namespace

void for_each_item(std::string_view text, const std::function<void(std::string_view)>& take) {
  constexpr std::string_view kSeparators = ", \t\r\n";
  for (std::size_t at = 0; (at = text.find_first_not_of(kSeparators, at)) != Bytes::npos;) {
    const std::size_t end = text.find_first_of(kSeparators, at);
    take(text.substr(at, end - at));
    at = end;
  }
}

void SampleListArguments::declare(Command& command) {
  command.option("--index LIST", index, "Numbers and ranges, such as 5,10:20 (which leaves 20)")
      .option("--index-file FILE", file, "A file of such numbers; - for standard input");
}

std::optional<std::vector<SampleRange>> SampleListArguments::read() const {
  if (index.empty() && !file) return std::nullopt;
  std::vector<SampleRange> ranges;
  const auto add = [&](std::string_view text, std::string_view source) {
    for_each_item(text,
                  [&](std::string_view item) { ranges.push_back(parse_range(item, source)); });
  };
  for (const std::string& list : index) add(list, "--index");
  if (file) add(read_text(*file), *file);
  return ranges;
}

}  // namespace mdsio::cli
