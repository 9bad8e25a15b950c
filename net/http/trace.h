// W3C Trace Context. The server reads each request's, and keeps it with the handler's fiber and
// those that it spawns. A Client with `propagate_trace` passes it on. Weft records no spans of its
// own.
//
//   if (const auto* trace = weft::http::CurrentTrace()) LOG(INFO) << trace->trace_id;
//
// Threads: BindTrace and the two that make ids need a fiber.

#ifndef WEFT_NET_HTTP_TRACE_H_
#define WEFT_NET_HTTP_TRACE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "weft/coro/fiber_local.h"
#include "weft/net/http/headers.h"

namespace weft::http {

struct TraceContext {
  // Empty unless there is one valid traceparent.
  static std::optional<TraceContext> Of(const Headers& headers);
  // A new trace.
  static TraceContext Start(bool sampled = true);

  // The same trace with a new `parent_id`, for a span that the caller records.
  TraceContext Child() const;
  // Sets traceparent and tracestate.
  void AddTo(Headers& headers) const;

  std::string trace_id;   // 32 hex digits.
  std::string parent_id;  // 16.
  uint8_t flags = 0;      // The lowest bit is "sampled".
  std::string state;      // tracestate, as it came. Over 1,024 bytes, it is dropped.
};

// Null if the request had none, or this is not a fiber.
const TraceContext* CurrentTrace();

// Makes `trace` the current one, until the end of the caller's block.
FiberLocal<TraceContext>::Binding BindTrace(TraceContext trace);

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_TRACE_H_
