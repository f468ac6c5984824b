// JSON documents that hold their rows in a list, as {"data": [{…}, {…}]} does.
#pragma once

#include <optional>

#include "ingest/row_group.h"

namespace mdsio::records {

/// Passes the items of `field`, in each of the `documents`, to `sink` as rows. Throws
/// InvalidArgument, naming `input`, for a document that is not valid or has no such list.
void expand_field(const RowGroup& documents, const std::string& field, std::string_view input,
                  const RowGroupSink& sink);

/// The first key of `document` whose value is a list of objects.
std::optional<std::string> find_list_of_rows(Bytes document);

}  // namespace mdsio::records
