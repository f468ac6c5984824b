#include "store/http/document.h"

#include <nlohmann/json.hpp>
#include <pugixml.hpp>

#include "base/text.h"
#include "store/http/url.h"

namespace mdsio::net {
namespace {

// No reply that we read nests deeper.
constexpr int kMaxDepth = 8;

Node convert(const pugi::xml_node& element, int depth) {
  Node node{element.name(), element.text().get()};
  if (depth == kMaxDepth) return node;
  for (const pugi::xml_attribute& attribute : element.attributes()) {
    node.children.push_back({std::string("@") + attribute.name(), attribute.value()});
  }
  for (const pugi::xml_node& child : element.children()) {
    if (child.type() == pugi::node_element) node.children.push_back(convert(child, depth + 1));
  }
  return node;
}

Node convert(std::string name, const nlohmann::json& value, int depth) {
  Node node{std::move(name)};
  if (value.is_string()) {
    node.text = value.get<std::string>();
  } else if (!value.is_structured()) {
    if (!value.is_null()) node.text = value.dump();
  } else if (depth < kMaxDepth) {
    for (auto item = value.begin(); item != value.end(); ++item) {
      node.children.push_back(convert(value.is_object() ? item.key() : "", *item, depth + 1));
    }
  }
  return node;
}

}  // namespace

const Node& Node::operator[](std::string_view child) const {
  static const Node* const kEmpty = new Node;  // Leaked: threads may use it during exit.
  for (const Node& node : children) {
    if (node.name == child) return node;
  }
  return *kEmpty;
}

Node parse_document(std::string_view text) {
  text.remove_prefix(bom_size(text));
  text = trim(text);
  if (text.starts_with('<')) {
    pugi::xml_document document;
    const unsigned options = pugi::parse_default | pugi::parse_ws_pcdata_single;
    if (!document.load_buffer(text.data(), text.size(), options, pugi::encoding_utf8)) return {};
    return convert(document, 0);
  }
  const auto value = nlohmann::json::parse(text, nullptr, false);
  return value.is_structured() ? convert("", value, 0) : Node();
}

std::string xml_escape(std::string_view text) {
  std::string out;
  for (const char c : text) {
    out += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
  }
  return out;
}

}  // namespace mdsio::net
