// Writes the images and other binary values of samples to files. Not thread-safe.
#pragma once

#include <mdsio/schema.h>
#include <mdsio/store.h>

namespace mdsio::cli {

/// Whether the values are neither text nor numbers.
bool is_binary(const Encoding& encoding);
/// Whether each value is a list of images.
bool is_list(const Encoding& encoding);

class Extractor {
 public:
  explicit Extractor(const std::string& folder) : store_(Location(folder).open()) {}

  /// Writes "<sample>.<column>.<suffix>", or for a list "<sample>.<column>.<i>.<suffix>" for each
  /// item, and returns the paths. Throws AlreadyExists if such a file has other bytes.
  std::vector<std::string> extract(const std::string& sample, const Column& column, Bytes value);

 private:
  std::string write(const std::string& stem, bool is_raw_image, Bytes value);

  std::shared_ptr<Store> store_;
};

}  // namespace mdsio::cli
