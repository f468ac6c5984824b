#include "index/input_lists.h"

#include "base/text.h"
#include "index/index_json.h"
#include "index/names.h"
#include "index/state_json.h"
#include "store/access.h"

namespace mdsio {

std::optional<std::vector<InputRecord>> load_input_list(Store& store, const InputList& list) {
  const auto text = store.get(list.file, kMaxIndexBytes);
  if (!text) return std::nullopt;
  try {
    return parse_input_list(text->data.view());
  } catch (const CorruptData& error) {
    throw CorruptData(cat(store.url(list.file), ": the list of inputs is damaged: ", error.what()));
  }
}

InputList store_input_list(Store& store, const std::vector<InputRecord>& records) {
  const std::string text = serialize_input_list(records);
  return {create_unique(store, input_list_name, BytesPayload(text)), records.size()};
}

}  // namespace mdsio
