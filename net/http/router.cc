#include "weft/net/http/router.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "weft/net/http/url.h"
#include "weft/queue/require.h"

namespace weft::http {
namespace {

// Also when an escaped slash hides it, as a handler that joins this to a directory would see it.
bool HasDotSegment(std::string_view decoded) {
  for (const std::string_view part : absl::StrSplit(decoded, '/')) {
    if (part == "." || part == "..") return true;
  }
  return false;
}

}  // namespace

Router& Router::Add(std::string_view method, std::string_view pattern,
                    std::function<absl::Status(Request&, Response&)> handler) {
  auto require = [&](bool ok, std::string_view rule) {
    WEFT_REQUIRE(ok, absl::StrCat("route ", method, " ", pattern, ": ", rule).c_str());
  };
  require(pattern.starts_with('/'), "a pattern begins with a slash");
  require(IsValid({method, ""}), "a method is one word, such as GET");
  Route route{.method = std::string(method), .handler = std::move(handler)};
  for (std::string_view text : absl::StrSplit(pattern.substr(1), '/')) {
    require(route.segments.empty() || route.segments.back().kind != Segment::kRest,
            "{name...} comes last");
    Segment::Kind kind = Segment::kLiteral;
    if (text.starts_with('{') && absl::ConsumeSuffix(&text, "}")) {
      text.remove_prefix(1);
      kind = absl::ConsumeSuffix(&text, "...") ? Segment::kRest : Segment::kOne;
    }
    require(text.find_first_of("{}") == std::string_view::npos, "a parameter is a whole segment");
    route.segments.push_back({kind, PercentDecode(text).value_or(std::string(text))});
  }

  auto shape = [](const Segment& segment) {
    return std::pair(segment.kind,
                     segment.kind == Segment::kLiteral ? std::string_view(segment.text) : "");
  };
  for (const Route& other : routes_) {
    require(other.method != method ||
                !std::ranges::equal(other.segments, route.segments, {}, shape, shape),
            "another route takes the same requests");
  }
  routes_.push_back(std::move(route));
  std::ranges::stable_sort(routes_, [&](const Route& a, const Route& b) {
    auto before = [&](const Route& x, const Route& y) {
      return std::ranges::lexicographical_compare(x.segments, y.segments, {}, shape, shape);
    };
    return before(a, b) || (!before(b, a) && a.method == "HEAD" && b.method != "HEAD");
  });
  return *this;
}

bool Router::Route::Matches(const std::vector<std::string>& path) const {
  for (size_t i = 0; i < segments.size(); ++i) {
    if (i == path.size()) return false;
    if (segments[i].kind == Segment::kRest) return true;
    if (segments[i].kind == Segment::kOne ? path[i].empty() : path[i] != segments[i].text)
      return false;
  }
  return path.size() == segments.size();
}

absl::Status Router::operator()(Request& request, Response& response) const {
  if (!request.path().starts_with('/')) return response.SendError(404);
  std::vector<std::string> path;
  for (const std::string_view raw : absl::StrSplit(request.path().substr(1), '/')) {
    std::optional<std::string> segment = PercentDecode(raw);
    if (!segment)
      return response.SendError(400, "a % in the path is not followed by two hex digits");
    if (HasDotSegment(*segment)) return response.SendError(400, "the path has a . or .. segment");
    if (absl::StrContains(*segment, '\0')) return response.SendError(400, "the path has a NUL");
    path.push_back(*std::move(segment));
  }

  std::set<std::string_view> allowed;
  for (const Route& route : routes_) {
    if (!route.Matches(path)) continue;
    if (route.method != request.method() && (route.method != "GET" || request.method() != "HEAD")) {
      allowed.insert(route.method);
      continue;
    }
    for (size_t i = 0; i < route.segments.size(); ++i) {
      const auto& [kind, name] = route.segments[i];
      if (kind == Segment::kLiteral) continue;
      const auto first = path.begin() + static_cast<ptrdiff_t>(i);
      request.parameters_.emplace_back(
          name, absl::StrJoin(first, kind == Segment::kOne ? first + 1 : path.end(), "/"));
      // Joined to a directory, it would replace that.
      if (request.parameters_.back().second.starts_with('/'))
        return response.SendError(400, "a parameter in the path begins with a slash");
    }
    return route.handler(request, response);
  }
  if (allowed.empty()) return response.SendError(404);
  if (allowed.contains("GET")) allowed.insert("HEAD");
  response.AddHeader("Allow", absl::StrJoin(allowed, ", "));
  return response.SendError(405);
}

}  // namespace weft::http
