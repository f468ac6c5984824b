// Helper functions that work on any Store.
#pragma once

#include <span>

#include <mdsio/store.h>

namespace mdsio {

/// False for a key that is empty, absolute, or escapes its folder with "..".
bool is_safe_key(std::string_view key);

/// Exactly the bytes of `range`. Throws CorruptData if the object ends before the range does.
Buffer read_range(Store& store, std::string_view key, Range range);

/// Stores `data` under a random name that `make_name` gives, and returns the name.
std::string create_unique(Store& store, const std::function<std::string()>& make_name,
                          const Payload& data);

/// The result of stat() for each of `keys`, from parallel requests or from one listing.
std::vector<std::optional<ObjectInfo>> stat_all(Store& store, std::span<const std::string> keys);

/// The part of `store` below `folder`, as a Store.
std::shared_ptr<Store> substore(std::shared_ptr<Store> store, std::string_view folder);

/// The store that `store` is a substore() of, or else `store`. Turns `key` into a key of that one.
Store& whole_store(Store& store, std::string& key);

Time now();

}  // namespace mdsio
