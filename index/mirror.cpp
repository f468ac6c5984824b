#include "index/mirror.h"

#include <algorithm>

#include "base/text.h"
#include "index/index_json.h"
#include "index/snapshot.h"

namespace mdsio {

void check_mirror(Store& mirror, const Index& index) {
  const IndexSnapshot copy = load_snapshot(mirror);
  const std::string& lineage = copy.index.state.lineage;
  if (!copy.exists() || lineage == index.state.lineage || copy.index.shards == index.shards ||
      std::ranges::count(index.state.log, lineage, &LogEntry::lineage) != 0) {
    return;
  }
  throw AlreadyExists(cat(mirror.url(),
                          ": this folder holds another dataset, whose index keep_local",
                          " would replace. Choose another folder"));
}

void write_mirror(Store& mirror, const Index& index) {
  const std::string text = serialize_index(index);
  for (std::optional<Version> written; !written;) {
    const auto old = mirror.get(kIndexName, kMaxIndexBytes);
    written = old ? mirror.replace(kIndexName, text, old->version)
                  : mirror.create(kIndexName, BytesPayload(text));
  }
}

}  // namespace mdsio
