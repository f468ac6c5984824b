// Parses the services' XML and JSON into one simple tree type.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace mdsio::net {

struct Node {
  std::string name;  ///< Empty for an item of a JSON array.
  std::string text;
  std::vector<Node> children;  ///< An XML attribute is a child named "@attribute".

  /// The first child so named, or an empty node.
  const Node& operator[](std::string_view child) const;
  explicit operator bool() const { return !name.empty() || !children.empty(); }
};

/// An XML document's node has the root element as its one child.
/// Text that is neither XML nor JSON gives an empty node.
Node parse_document(std::string_view text);

std::string xml_escape(std::string_view text);

}  // namespace mdsio::net
