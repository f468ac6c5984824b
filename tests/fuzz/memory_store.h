// A Store in memory, for the targets whose parsers read their own files. Not thread-safe.
#pragma once

#include <stdexcept>

#include <mdsio/store.h>

namespace mdsio::fuzz {

class MemoryStore final : public Store {
 public:
  std::map<std::string, std::string, std::less<>> files;

  std::string url(std::string_view key) const override { return std::string(key); }
  std::optional<Object> get(std::string_view key, std::uint64_t /*limit*/) override {
    const auto file = files.find(key);
    if (file == files.end()) return std::nullopt;
    Object object;
    object.data.append(file->second);
    return object;
  }
  void read(std::string_view key, Range range, const ReadSink& sink) override {
    const auto file = files.find(key);
    if (file == files.end()) throw NotFound(url(key));
    BytesPayload(file->second).read(range, [&](Bytes bytes) { sink(range.offset, bytes); });
  }
  std::optional<Version> create(std::string_view key, const Payload& data) override {
    const auto placed = files.emplace(key, "");
    if (!placed.second) return std::nullopt;
    data.read({}, [&](Bytes bytes) { placed.first->second += bytes; });
    return Version();
  }
  std::optional<Version> replace(std::string_view key, Bytes data,
                                 const Version& /*expected*/) override {
    files[std::string(key)] = data;
    return Version();
  }

  std::optional<ObjectInfo> stat(std::string_view /*key*/) override { throw_unused(); }
  std::vector<ObjectInfo> list(std::string_view /*prefix*/) override { throw_unused(); }
  void remove(std::string_view /*key*/) override { throw_unused(); }

 private:
  [[noreturn]] static void throw_unused() { throw std::logic_error("no target needs this call"); }
};

}  // namespace mdsio::fuzz
