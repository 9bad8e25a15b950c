// A call, as its caller and a channel's interceptors see it.
//
// Threads: plain values.

#ifndef WEFT_NET_GRPC_CLIENT_CALL_H_
#define WEFT_NET_GRPC_CLIENT_CALL_H_

#include <functional>
#include <optional>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "weft/net/grpc/metadata.h"

namespace weft::grpc {

struct ReplyInfo {
  Metadata metadata;
  Metadata trailing_metadata;
  // Of the last reply.
  bool was_compressed = false;
};

// A call's deadline is the caller's Timeout.
struct CallOptions {
  Metadata metadata;
  // If not null, it is filled in as the server's side arrives, also for a call that fails.
  ReplyInfo* reply = nullptr;
  // These replace the channel's options of the same names.
  std::optional<bool> compress;
  std::optional<bool> wait_for_ready;
};

struct ClientCall {
  // "/package.Service/Method".
  const std::string_view method;
  // Whether it has no stream either way.
  const bool unary;
  // An interceptor may change these. `reply` is never null.
  CallOptions options;
};

// Wraps a call. For a unary one it may call `next` more than once, as Retry does. For a stream,
// doing so only gives the same status again.
using ClientInterceptor =
    std::function<absl::Status(ClientCall&, absl::FunctionRef<absl::Status()> next)>;

}  // namespace weft::grpc

#endif  // WEFT_NET_GRPC_CLIENT_CALL_H_
