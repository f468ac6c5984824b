#include "tests/cpp/support/support.h"

#include <algorithm>
#include <fstream>
#include <random>

#include "base/random.h"

namespace mdsio::test {

namespace fs = std::filesystem;

TempFolder::TempFolder() : path_(fs::temp_directory_path() / ("mdsio-test-" + random_token(12))) {
  fs::create_directory(path_);
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string read_file(const fs::path& path) {
  std::string bytes(fs::file_size(path), '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), bytes.size());
  return bytes;
}

void write_file(const fs::path& path, std::string_view bytes) {
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary).write(bytes.data(), bytes.size());
}

std::vector<std::string> files_in(const fs::path& folder) {
  std::vector<std::string> files;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (!entry.is_directory()) files.push_back(entry.path().lexically_relative(folder));
  }
  std::ranges::sort(files);
  return files;
}

std::string words(std::size_t size, unsigned seed) {
  std::minstd_rand random(seed + 1);
  std::string text;
  while (text.size() < size) {
    for (auto word = random() % 5000 * 2654435761U % 100'000'000; word != 0; word /= 26) {
      text += static_cast<char>('a' + word % 26);
    }
    text += ' ';
  }
  text.resize(size);
  return text;
}

}  // namespace mdsio::test
