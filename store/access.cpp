#include "store/access.h"

#include <algorithm>

#include "base/executor.h"
#include "base/text.h"

namespace mdsio {
namespace {

constexpr std::size_t kStatThreads = 16;
// Above this many keys, list instead. A page has 1,000 objects, but may include unwanted ones.
constexpr std::size_t kMaxSingleRequests = 1000;

class Substore final : public Store {
 public:
  Substore(std::shared_ptr<Store> store, std::string_view folder)
      : store_(std::move(store)), prefix_(cat(folder, '/')) {}

  std::string url(std::string_view key) const override {
    return store_->url(key.empty() ? prefix_.substr(0, prefix_.size() - 1) : full(key));
  }
  std::optional<Object> get(std::string_view key, std::uint64_t limit) override {
    return store_->get(full(key), limit);
  }
  void read(std::string_view key, Range range, const ReadSink& sink) override {
    store_->read(full(key), range, sink);
  }
  std::optional<ObjectInfo> stat(std::string_view key) override {
    auto info = store_->stat(full(key));
    if (info) info->key = key;
    return info;
  }
  std::vector<ObjectInfo> list(std::string_view prefix) override {
    auto objects = store_->list(full(prefix));
    for (ObjectInfo& object : objects) object.key.erase(0, prefix_.size());
    return objects;
  }
  std::optional<Version> create(std::string_view key, const Payload& data) override {
    return store_->create(full(key), data);
  }
  std::optional<Version> replace(std::string_view key, Bytes data,
                                 const Version& expected) override {
    return store_->replace(full(key), data, expected);
  }
  void remove(std::string_view key) override { store_->remove(full(key)); }
  void sync(std::string_view key) override { store_->sync(full(key)); }
  void check_writable(bool creating) override { store_->check_writable(creating); }
  bool may_create_twice() override { return store_->may_create_twice(); }
  std::optional<std::filesystem::path> local_path(std::string_view key) const override {
    return store_->local_path(full(key));
  }

  Store& parent() const { return *store_; }
  std::string full(std::string_view key) const { return cat(prefix_, key); }

 private:
  std::shared_ptr<Store> store_;
  std::string prefix_;
};

}  // namespace

bool is_safe_key(std::string_view key) {
  if (key.empty() || key.front() == '/' || key.back() == '/') return false;
  if (key.find('\0') != std::string_view::npos) return false;
  return !(key == ".." || key.starts_with("../") || key.ends_with("/..") ||
           key.find("/../") != std::string_view::npos);
}

Buffer read_range(Store& store, std::string_view key, Range range) {
  // The buffer grows with what arrives, because the length may come from a damaged file.
  constexpr std::uint64_t kTrusted = 64 << 20;
  Buffer out;
  out.reserve(std::min(range.length, kTrusted));
  store.read(key, range, [&](std::uint64_t offset, Bytes bytes) {
    const std::uint64_t skip = range.offset > offset ? range.offset - offset : 0;
    if (skip < bytes.size()) out.append(bytes.substr(skip, range.length - out.size()));
  });
  if (out.size() != range.length) {
    throw CorruptData(
        cat(store.url(key), ": the file ends before byte ", range.offset + range.length));
  }
  return out;
}

// After a lost reply the name seems taken. That copy is left for gc.
std::string create_unique(Store& store, const std::function<std::string()>& make_name,
                          const Payload& data) {
  for (;;) {
    std::string name = make_name();
    if (store.create(name, data)) return name;
  }
}

std::shared_ptr<Store> substore(std::shared_ptr<Store> store, std::string_view folder) {
  if (folder.empty()) return store;
  return std::make_shared<Substore>(std::move(store), folder);
}

Store& whole_store(Store& store, std::string& key) {
  Store* whole = &store;
  while (const auto* part = dynamic_cast<Substore*>(whole)) {
    key = part->full(key);
    whole = &part->parent();
  }
  return *whole;
}

Time now() {
  return std::chrono::time_point_cast<std::chrono::milliseconds>(std::chrono::system_clock::now());
}

std::vector<std::optional<ObjectInfo>> stat_all(Store& store, std::span<const std::string> keys) {
  std::vector<std::optional<ObjectInfo>> infos(keys.size());
  const bool local = store.local_path({}).has_value();
  if (local || keys.size() <= kMaxSingleRequests) {
    parallel_for(keys.size(), local ? std::min(default_threads(), kStatThreads) : kStatThreads,
                 [&](std::size_t i) { infos[i] = store.stat(keys[i]); });
    return infos;
  }
  const auto [first, last] = std::ranges::minmax(keys);
  const std::string prefix(first.begin(), std::ranges::mismatch(first, last).in1);
  const std::vector<ObjectInfo> listed = store.list(prefix);
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const auto found = std::ranges::lower_bound(listed, keys[i], {}, &ObjectInfo::key);
    if (found != listed.end() && found->key == keys[i]) infos[i] = *found;
  }
  return infos;
}

}  // namespace mdsio
