#include "weft/net/http/internal/server/route_tree.h"

namespace weft::http::internal {

RouteTree::Routes& RouteTree::RoutesAt(std::span<const Segment> pattern) {
  size_t index = 0;
  for (const auto& [kind, text] : pattern) {
    Node& node = nodes_[index];
    size_t& child = kind == Segment::kLiteral ? node.literals[text]
                    : kind == Segment::kOne   ? node.one
                                              : node.rest;
    if (child == 0) child = nodes_.size();
    index = child;
    if (index == nodes_.size()) nodes_.emplace_back();
  }
  return nodes_[index].routes;
}

bool RouteTree::Match(size_t index, std::span<const std::string_view> path,
                      absl::FunctionRef<bool(const Routes&)> take) const {
  const Node& node = nodes_[index];
  if (path.empty()) return !node.routes.empty() && take(node.routes);
  const auto literal = node.literals.find(path[0]);
  return (literal != node.literals.end() && Match(literal->second, path.subspan(1), take)) ||
         (node.one != 0 && !path[0].empty() && Match(node.one, path.subspan(1), take)) ||
         (node.rest != 0 && take(nodes_[node.rest].routes));
}

}  // namespace weft::http::internal
