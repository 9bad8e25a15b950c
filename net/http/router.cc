#include "weft/net/http/router.h"

#include <algorithm>
#include <forward_list>
#include <optional>
#include <set>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/container/inlined_vector.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "weft/coro/status.h"
#include "weft/net/http/internal/server/path_readings.h"
#include "weft/net/http/internal/server/pipeline.h"
#include "weft/net/http/url.h"
#include "weft/queue/require.h"

namespace weft::http {
namespace {

using internal::Pipeline;
using internal::Segment;

// A request's path, split and decoded. A usual one takes no allocation.
struct Path {
  // Returns why the path is refused, or null.
  const char* Parse(std::string_view text) {
    for (size_t end = 0; end < text.size();) {
      const size_t start = ++end;
      bool plain = true;
      for (; end < text.size() && text[end] != '/'; ++end)
        plain &= text[end] != '%' && text[end] != '.';
      std::string_view segment = text.substr(start, end - start);
      if (!plain && absl::StrContains(segment, '%')) {
        std::optional<std::string> bytes = PercentDecode(segment);
        if (!bytes) return "a % in the path is not followed by two hex digits";
        segment = decoded.emplace_front(*std::move(bytes));
        if (absl::StrContains(segment, '\0')) return "the path has a NUL";
      }
      if (!plain && HasDotSegment(segment)) return "the path has a . or .. segment";
      segments.push_back(segment);
    }
    return nullptr;
  }

  void LowerCase() {
    for (std::string_view& segment : segments) {
      if (std::ranges::any_of(segment, absl::ascii_isupper))
        segment = decoded.emplace_front(absl::AsciiStrToLower(segment));
    }
  }

  absl::InlinedVector<std::string_view, 16> segments;
  std::forward_list<std::string> decoded;
};

// Whether `a` is more specific than `b`, at the first segment where both have one and they differ.
bool IsMoreSpecific(std::span<const Segment> a, std::span<const Segment> b) {
  for (size_t i = 0; i < a.size() && i < b.size(); ++i) {
    if (a[i].kind != b[i].kind) return a[i].kind < b[i].kind;
  }
  return false;
}

bool DifferOnlyInCase(std::span<const Segment> a, std::span<const Segment> b) {
  return std::ranges::equal(a, b, [](const Segment& x, const Segment& y) {
    return x.kind == y.kind &&
           (x.kind != Segment::kLiteral || absl::EqualsIgnoreCase(x.text, y.text));
  });
}

void Apply(const RouteLimits& own, Limits& limits) {
  limits.max_body_size = own.max_body_size.value_or(limits.max_body_size);
  limits.body_timeout = own.body_timeout.value_or(limits.body_timeout);
  limits.handler_timeout = own.handler_timeout.value_or(limits.handler_timeout);
  limits.write_timeout = own.write_timeout.value_or(limits.write_timeout);
  limits.shed_load = own.shed_load.value_or(limits.shed_load);
}

}  // namespace

RouteGroup& RouteGroup::Add(std::string_view method, std::string_view pattern, RouteHandler handler,
                            const RouteLimits& limits) {
  return AddRoute(method, pattern, std::move(handler), limits, false);
}

RouteGroup& RouteGroup::AddRoute(std::string_view method, std::string_view pattern,
                                 RouteHandler handler, const RouteLimits& limits,
                                 bool forwards_path) {
  const std::string& prefix = router_->groups_[index_].prefix;
  Router::Route route{.pattern = absl::StrCat(prefix, pattern),
                      .group = index_,
                      .limits = limits,
                      .handler = std::move(handler),
                      .forwards_path = forwards_path};
  auto require = [&](bool ok, std::string_view rule) {
    WEFT_REQUIRE(ok, absl::StrCat("route ", method, " ", route.pattern, ": ", rule).c_str());
  };
  require(route.pattern.starts_with('/') && (pattern.empty() || pattern.starts_with('/')),
          "a pattern begins with a slash");
  require(IsValid({method, ""}), "a method is one word, such as GET");
  for (std::string_view text : absl::StrSplit(std::string_view(route.pattern).substr(1), '/')) {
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
  require(router_->tree_.RoutesAt(route.segments).emplace(method, router_->routes_.size()).second,
          "another route takes the same requests");
  std::vector<Segment> lower_case = route.segments;
  for (Segment& segment : lower_case) absl::AsciiStrToLower(&segment.text);
  router_->lower_case_tree_.RoutesAt(lower_case).emplace(method, router_->routes_.size());
  router_->routes_.push_back(std::move(route));
  return *this;
}

RouteGroup& RouteGroup::Use(Middleware middleware) {
  router_->groups_[index_].middleware.push_back(std::move(middleware));
  return *this;
}

RouteGroup RouteGroup::Group(std::string_view prefix, const RouteLimits& limits) {
  WEFT_REQUIRE(prefix.empty() || prefix.starts_with('/'), "a group's prefix begins with a slash");
  std::vector<Router::GroupState>& groups = router_->groups_;
  Router::GroupState group{groups[index_].line,
                           absl::StrCat(groups[index_].prefix, absl::StripSuffix(prefix, "/")),
                           limits,
                           {}};
  group.line.push_back(groups.size());
  groups.push_back(std::move(group));
  return {*router_, groups.size() - 1};
}

Router& Router::Add(std::string_view method, std::string_view pattern, RouteHandler handler,
                    const RouteLimits& limits) {
  RouteGroup(*this, 0).Add(method, pattern, std::move(handler), limits);
  return *this;
}

Router& Router::Use(Middleware middleware) {
  RouteGroup(*this, 0).Use(std::move(middleware));
  return *this;
}

RouteGroup Router::Group(std::string_view prefix, const RouteLimits& limits) {
  return RouteGroup(*this, 0).Group(prefix, limits);
}

absl::Status Router::operator()(Request& request, Response& response) const {
  const Choice choice = Choose(request, response);
  const Route* const route = choice.route;
  if (route == nullptr) {
    return Run(choice.group, {}, routes_.size(), request, response,
               [&](Request&, Response& to) { return to.SendError(choice.status, choice.detail); });
  }
  const internal::RouteTaken taken{*this, static_cast<size_t>(route - routes_.data()),
                                   request.route_};
  request.route_ = &taken;
  const absl::Cleanup leave = [&] { request.route_ = taken.outer; };
  // A route for the rest of a path may lead to much else, such as another router.
  const bool is_open_ended = route->segments.back().kind == Segment::kRest;
  const size_t kind = is_open_ended ? Pipeline::KindOf(request) : taken.index;
  return Run(route->group, route->limits, kind, request, response,
             [route](Request& from, Response& to) {
               WEFT_RETURN_IF_ERROR(Pipeline::CheckLength(from));
               return route->handler(from, to);
             });
}

// Not inline, so that the split path is off the stack while the handler runs.
[[gnu::noinline]] Router::Choice Router::Choose(Request& request, Response& response) const {
  auto refuse = [](size_t group, int status, std::string_view detail = {}) {
    return Choice{nullptr, group, status, detail};
  };
  const std::string_view text = request.path();
  if (!text.starts_with('/')) return refuse(0, 404);
  Path path;
  if (const char* why = path.Parse(text)) return refuse(0, 400, why);

  const Route* route = Find(tree_, request.method(), path.segments);
  if (route == nullptr) {
    std::set<std::string_view> allowed;
    tree_.Match(path.segments, [&](const internal::RouteTree::Routes& routes) {
      if (route == nullptr) route = &routes_[routes.begin()->second];
      for (const auto& [method, index] : routes) allowed.insert(method);
      return false;
    });
    if (route == nullptr) return refuse(0, 404);
    if (allowed.contains("GET")) allowed.insert("HEAD");
    response.AddHeader("Allow", absl::StrJoin(allowed, ", "));
    return refuse(route->group, 405);
  }

  request.pattern_ = route->pattern;
  for (size_t i = 0; i < route->segments.size(); ++i) {
    const auto& [kind, name] = route->segments[i];
    if (kind == Segment::kLiteral) continue;
    auto* const first = path.segments.begin() + i;
    auto& parameters = request.exchange_.parameters;
    if (kind == Segment::kOne) {
      parameters.emplace_back(name, *first);
    } else {
      parameters.emplace_back(name, absl::StrJoin(first, path.segments.end(), "/"));
    }
    if (absl::StrContains(parameters.back().second, '/') && HidesAnotherRoute(*route, request))
      return refuse(0, 400, "the path is another route's, with an encoded or doubled slash");
    // Joined to a directory, an absolute path would replace that directory.
    if (parameters.back().second.starts_with('/') && !name.empty() && !route->forwards_path)
      return refuse(0, 400, "a parameter in the path begins with a slash");
  }
  return {route};
}

const Router::Route* Router::Find(const internal::RouteTree& tree, std::string_view method,
                                  std::span<const std::string_view> segments) const {
  const Route* route = nullptr;
  tree.Match(segments, [&](const internal::RouteTree::Routes& routes) {
    auto own = routes.find(method);
    if (own == routes.end() && method == "HEAD") own = routes.find("GET");
    if (own == routes.end()) own = routes.find("*");
    if (own != routes.end()) route = &routes_[own->second];
    return route != nullptr;
  });
  return route;
}

const Router::Route* Router::Find(const internal::RouteTree& tree, std::string_view method,
                                  std::string_view path) const {
  Path parsed;
  if (parsed.Parse(path) != nullptr) return nullptr;
  if (&tree == &lower_case_tree_) parsed.LowerCase();
  return Find(tree, method, parsed.segments);
}

// Parameters are decoded, so a handler that takes one for a file's path reads "a%2Fb" as "a/b". A
// "{name}" is often an id with a slash in it, so for such routes only a more specific one counts.
bool Router::HidesAnotherRoute(const Route& route, const Request& request) const {
  const std::string_view path = request.path();
  if (!absl::StrContains(path, '%') && !absl::StrContains(path, "//")) return false;
  for (const std::string& reading : internal::FileSystemReadings(path)) {
    const Route* const other = Find(tree_, request.method(), reading);
    if (other == nullptr || other == &route) continue;
    if (route.segments.back().kind == Segment::kRest ||
        IsMoreSpecific(other->segments, route.segments))
      return true;
  }
  return false;
}

bool Router::IsAmbiguous(const Request& request) {
  for (const std::string& reading : internal::UpstreamReadings(request.path())) {
    for (const auto* taken = request.route_; taken != nullptr; taken = taken->outer) {
      const Router& router = taken->router;
      if (router.IsAmbiguous(router.routes_[taken->index], request.method(), reading)) return true;
    }
  }
  return false;
}

bool Router::IsAmbiguous(const Route& route, std::string_view method,
                         const std::string& reading) const {
  for (const internal::RouteTree* tree : {&tree_, &lower_case_tree_}) {
    const Route* other = Find(*tree, method, reading);
    // Routes that differ only in case share one place in the lower-case tree.
    const bool is_twin = other != nullptr && tree == &lower_case_tree_ &&
                         DifferOnlyInCase(other->segments, route.segments);
    if (other != nullptr && other != &route && !is_twin) return true;

    // Express, for one, ignores a last slash. Only a more specific route counts here, since "/app"
    // and "/app/{rest...}" are the usual pair for one upstream.
    if (reading == "/") continue;
    other = Find(*tree, method,
                 reading.ends_with('/') ? reading.substr(0, reading.size() - 1) : reading + "/");
    if (other != nullptr && IsMoreSpecific(other->segments, route.segments)) return true;
  }
  return false;
}

absl::Status Router::Run(size_t group, const RouteLimits& limits, size_t kind, Request& request,
                         Response& response, Handler last) const {
  const std::vector<size_t>& line = groups_[group].line;
  const Limits before = request.limits();
  Limits current = before;
  for (const size_t each : line) Apply(groups_[each].limits, current);
  Apply(limits, current);
  const bool nested = std::exchange(request.limits_applied_, true);
  if (nested && (current.max_body_size > before.max_body_size ||
                 current.handler_timeout > before.handler_timeout)) {
    return InvalidInput(
        "a route can raise the server's limits only if its Router is given to Serve itself; wrap "
        "it with Router::Use");
  }
  if (current != before) {
    WEFT_RETURN_IF_ERROR(request.exchange_.AtHome([&] {
      request.exchange_.limits = current;
      return absl::OkStatus();
    }));
  }
  auto wrapped = [&] { return Wrap(line, 0, request, response, last); };
  // A router that a handler calls stays on that handler's loop, as any function does.
  auto run = [&] {
    return nested ? Pipeline::InTime(request, wrapped)
                  : Pipeline::RunHandler(request, kind, wrapped);
  };
  if (!current.shed_load || (nested && before.shed_load)) return run();
  return Pipeline::RunOrShed(request.pattern(), request, response, run);
}

// Calls the middleware of `line` from the first group's `index` on, and then `last`.
absl::Status Router::Wrap(std::span<const size_t> line, size_t index, Request& request,
                          Response& response, Handler last) const {
  for (; !line.empty() && index == groups_[line[0]].middleware.size(); index = 0)
    line = line.subspan(1);
  if (line.empty()) return last(request, response);
  return groups_[line[0]].middleware[index](request, response, [&](Request& from, Response& to) {
    return Wrap(line, index + 1, from, to, last);
  });
}

}  // namespace weft::http
