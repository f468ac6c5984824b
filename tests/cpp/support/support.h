// What most tests need: a scratch folder, and a check on an exception's type and message.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <vector>

#define EXPECT_ERROR(statement, Type, text) \
  EXPECT_THAT([&] { statement; }, ::testing::ThrowsMessage<Type>(::testing::HasSubstr(text)))

namespace mdsio::test {

class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view bytes);
/// The files below `folder`, relative to it and sorted.
std::vector<std::string> files_in(const std::filesystem::path& folder);
/// Seeded text that compresses about as well as prose.
std::string words(std::size_t size, unsigned seed);

}  // namespace mdsio::test
