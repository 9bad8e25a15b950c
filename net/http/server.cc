#include "weft/net/http/server.h"

#include <cstddef>
#include <optional>

#include "absl/strings/str_cat.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"

namespace weft::http {
namespace {

// When a drain begins, a request may already be on its way.
constexpr absl::Duration kLastCall = absl::Milliseconds(50);
// How long, and for how many bytes, a closing server goes on reading.
constexpr absl::Duration kLingerTime = absl::Seconds(2);
constexpr size_t kLingerBytes = size_t{64} << 20;

int StatusFor(const absl::Status& error) {
  switch (error.code()) {
    case absl::StatusCode::kInvalidArgument:
      return 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kUnimplemented:
      return 501;
    case absl::StatusCode::kResourceExhausted:
    case absl::StatusCode::kUnavailable:
      return 503;
    case absl::StatusCode::kDeadlineExceeded:
      return 504;
    default:
      return 500;
  }
}

}  // namespace

class internal::Connection {
 public:
  Connection(Stream& stream, Handler handler, const Limits& limits, const SocketAddress& peer)
      : wire_(stream, limits), parser_(limits), handler_(handler), peer_(peer) {}

  void Run() {
    while (ReadHead()) {
      Request request(wire_, parser_, peer_);
      Response response(request, scratch_);
      if (!Answer(request, response)) {
        wire_.Flush().IgnoreError();  // Earlier replies may be waiting.
        return wire_.stream().Abort();
      }
      if (!response.keep_alive_ || !SkipBody(request)) return Linger();
      parser_.Reset();
    }
  }

 private:
  // Returns false if there is nothing more to answer. Otherwise the head is done or refused.
  bool ReadHead() {
    if (!CheckCancelled().ok()) return false;
    if (wire_.input().empty() && !AwaitRequest()) return false;
    if (ParseHead()) return true;
    if (!wire_.Flush().ok()) return false;
    const Timeout timeout(wire_.limits().header_timeout);
    do {
      const absl::StatusOr<size_t> size = wire_.Fill();
      if (size.value_or(0) > 0) continue;
      if (!HasBegun() || (!size.ok() && !timeout.expired())) return false;
      parser_.Refuse(size.ok() ? 400 : 408,
                     size.ok() ? "the header is incomplete" : "the header took too long");
    } while (!ParseHead());
    return true;
  }

  bool HasBegun() const { return !parser_.head().method.empty() || !wire_.input().empty(); }

  bool ParseHead() {
    // Some clients follow a body with a blank line.
    while (parser_.head().method.empty() && wire_.input().starts_with("\r\n")) wire_.Consume(2);
    const bool undecided = parser_.head().method.empty() && wire_.input() == "\r";
    if (!parser_.refusal() && !undecided) wire_.Consume(parser_.Parse(wire_.input()).consumed);
    return parser_.refusal() || parser_.head_done();
  }

  bool AwaitRequest() {
    if (!wire_.Flush().ok()) return false;
    wire_.Shrink();
    {
      const net::CancelOnDrain idle;
      const Timeout timeout(wire_.limits().idle_timeout);
      const absl::StatusOr<size_t> size = wire_.Fill();
      if (size.ok() || wire_.broken() || !net::Draining()) return size.value_or(0) > 0;
    }
    const Timeout timeout(kLastCall);
    return wire_.Fill().value_or(0) > 0;
  }

  // Returns false if the response is incomplete.
  bool Answer(Request& request, Response& response) {
    absl::Status status;
    if (!parser_.refusal()) {
      status = CatchExceptions([&] { return handler_(request, response); });
      // A handler may have ignored the failure of a read or a write.
      if (wire_.broken()) return false;
      if (status.ok() && (response.begun() || !parser_.refusal())) status = response.Finish();
      if (status.ok() && response.begun()) return true;
    }
    if (wire_.broken() || !CheckCancelled().ok()) return false;

    const std::optional<Refusal>& refusal = parser_.refusal();
    const int code = refusal ? refusal->status : StatusFor(status);
    if (!refusal && (code >= 500 || response.begun())) {
      net::ReportError({status.code(), absl::StrCat(request.method(), " ", request.path(), ": ",
                                                    status.message())});
    }
    if (response.begun()) return response.IsWhole();
    response.Reset();
    return response.SendError(code, refusal ? refusal->reason : "").ok();
  }

  bool SkipBody(Request& request) {
    if (parser_.done()) return true;
    if (!wire_.Flush().ok()) return false;
    const Timeout timeout(wire_.limits().body_timeout);
    return request.ReadAll().ok();
  }

  // Closing with unread input resets the connection, which can destroy the reply.
  void Linger() {
    if (!wire_.Flush().ok() || !wire_.stream().CloseWrite().ok()) return;
    const bool client_is_done =
        !parser_.refusal() && parser_.done() && !parser_.head().keep_alive && wire_.input().empty();
    if (client_is_done) return;
    const Timeout timeout(kLingerTime);
    for (size_t dropped = 0; dropped < kLingerBytes; dropped += wire_.input().size()) {
      wire_.Consume(wire_.input().size());
      if (wire_.Fill().value_or(0) == 0) return;
    }
  }

  Wire wire_;
  RequestParser parser_;
  Response::Scratch scratch_;
  const Handler handler_;
  const SocketAddress& peer_;
};

absl::Status ServeConnection(Stream& stream, Handler handler, const Limits& limits,
                             const SocketAddress& peer) {
  internal::Connection(stream, handler, limits, peer).Run();
  return CheckCancelled();
}

absl::Status Serve(net::TcpListener& listener, Handler handler, const ServerOptions& options) {
  return net::Serve(
      listener,
      [&](net::TcpStream& stream) {
        return ServeConnection(stream, handler, options.limits, stream.peer_address());
      },
      options.serve);
}

}  // namespace weft::http
