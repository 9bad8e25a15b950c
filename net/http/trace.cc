#include "weft/net/http/trace.h"

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "weft/coro/fiber.h"
#include "weft/net/http/internal/exchange/characters.h"

namespace weft::http {
namespace {

constexpr size_t kParentSize = 55;
constexpr size_t kMaxState = 1024;

constinit FiberLocal<TraceContext> current;

bool IsHex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == text.npos;
}
bool IsId(std::string_view text) { return IsHex(text) && text.find_first_not_of('0') != text.npos; }

std::string RandomId() {
  return absl::StrCat(
      absl::Hex(std::max<uint64_t>(CurrentLoop().host().Random(), 1), absl::kZeroPad16));
}

}  // namespace

std::optional<TraceContext> TraceContext::Of(const Headers& headers) {
  const std::string_view text = headers.Get("traceparent").value_or("");
  if (text.size() < kParentSize || headers.Count("traceparent") > 1) return std::nullopt;
  const std::string_view version = text.substr(0, 2), trace = text.substr(3, 32),
                         parent = text.substr(36, 16), flags = text.substr(53, 2);
  // A later version may have more fields.
  const bool ends = text.size() == kParentSize || (version != "00" && text[kParentSize] == '-');
  if (!ends || text[2] != '-' || text[35] != '-' || text[52] != '-' || !IsHex(version) ||
      version == "ff" || !IsId(trace) || !IsId(parent) || !IsHex(flags)) {
    return std::nullopt;
  }
  TraceContext context{.trace_id = std::string(trace), .parent_id = std::string(parent)};
  std::from_chars(flags.data(), flags.data() + flags.size(), context.flags, 16);
  for (const auto [name, value] : headers) {
    if (internal::SameName(name, "tracestate") && !value.empty())
      absl::StrAppend(&context.state, context.state.empty() ? "" : ",", value);
  }
  if (context.state.size() > kMaxState) context.state.clear();
  return context;
}

TraceContext TraceContext::Start(bool sampled) {
  TraceContext context{.trace_id = RandomId(), .parent_id = RandomId(), .flags = sampled};
  context.trace_id += RandomId();
  return context;
}

TraceContext TraceContext::Child() const {
  TraceContext child = *this;
  child.parent_id = RandomId();
  return child;
}

void TraceContext::AddTo(Headers& headers) const {
  headers.Set("traceparent", absl::StrCat("00-", trace_id, "-", parent_id, "-",
                                          absl::Hex(flags, absl::kZeroPad2)));
  headers.Remove("tracestate");
  if (!state.empty()) headers.Add("tracestate", state);
}

const TraceContext* CurrentTrace() { return current.Get(); }

FiberLocal<TraceContext>::Binding BindTrace(TraceContext trace) {
  return current.Bind(std::move(trace));
}

}  // namespace weft::http
