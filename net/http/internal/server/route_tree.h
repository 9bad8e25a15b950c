// A Router's patterns, as a tree with a level for each segment of a path.

#ifndef WEFT_NET_HTTP_INTERNAL_SERVER_ROUTE_TREE_H_
#define WEFT_NET_HTTP_INTERNAL_SERVER_ROUTE_TREE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"

namespace weft::http::internal {

struct Segment {
  enum Kind : uint8_t { kLiteral, kOne, kRest };  // From the most specific.

  Kind kind;
  std::string text;  // Decoded, or the parameter's name.
};

class RouteTree {
 public:
  // By method, a number that the caller gave.
  using Routes = std::map<std::string, size_t, std::less<>>;

  // Those of one pattern, to add to.
  Routes& RoutesAt(std::span<const Segment> pattern);
  // Calls `take` for each pattern that matches, from the most specific, until it returns true.
  bool Match(std::span<const std::string_view> path,
             absl::FunctionRef<bool(const Routes&)> take) const {
    return Match(0, path, take);
  }

 private:
  // Children are indices in `nodes_`. The root's 0 stands for none.
  struct Node {
    absl::flat_hash_map<std::string, size_t> literals;
    size_t one = 0;
    size_t rest = 0;
    Routes routes;
  };

  bool Match(size_t index, std::span<const std::string_view> path,
             absl::FunctionRef<bool(const Routes&)> take) const;

  std::vector<Node> nodes_ = std::vector<Node>(1);
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_SERVER_ROUTE_TREE_H_
