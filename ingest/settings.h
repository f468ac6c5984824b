// The writer's settings for an ingestion.
#pragma once

#include <mdsio/writer.h>

namespace mdsio::records {

/// Throws InvalidArgument for the mistakes that would otherwise show only after the inputs have
/// been read once. Encodings may be empty.
void check_settings(WriterOptions settings);

}  // namespace mdsio::records
