#include "weft/net/http/server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "weft/coro/cancel.h"
#include "weft/coro/descriptor_stream.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/linger.h"

namespace weft::http {
namespace {

// For a client that is still sending to get to its reply.
constexpr absl::Duration kLingerTime = absl::Seconds(2);
// Left to itself the kernel takes megabytes at a time, and a slow client would look stalled.
constexpr int kMaxUnsent = 256 << 10;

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
  Connection(Stream& stream, Handler handler, const ServerOptions& options,
             const SocketAddress& peer)
      : wire_(stream, options.limits),
        parser_(options.limits),
        options_(options),
        handler_(handler),
        peer_(peer) {}

  absl::Status Run() {
    while (ReadHead()) {
      Request request(wire_, parser_, peer_);
      Response response(request, scratch_);
      bool whole = false;
      wire_.FlushIfItWaits([&] { whole = Answer(request, response); });
      if (options_.on_response && response.begun() && !request.method().empty())
        options_.on_response(request, response);
      if (!whole) {
        wire_.Flush().IgnoreError();  // Earlier replies may be waiting.
        wire_.stream().Abort();
        return CheckCancelled();
      }
      if (!response.keep_alive_ || !SkipBody(request))
        return End(!parser_.done() || response.upgraded_ || parser_.head().keep_alive);
      parser_.Reset();
    }
    return End(false);
  }

 private:
  // Returns false if there is nothing more to answer. Otherwise the head is done or refused.
  bool ReadHead() {
    if (!CheckCancelled().ok() || !AwaitRequest()) return false;
    if (ParseHead()) return true;
    if (!wire_.Flush().ok()) return false;
    const Timeout timeout(wire_.limits().header_timeout);
    do {
      const absl::StatusOr<size_t> size = wire_.Fill();
      if (size.value_or(0) > 0) continue;
      if (!size.ok() && !timeout.expired()) return false;
      parser_.Refuse(size.ok() ? 400 : 408,
                     size.ok() ? "the header is incomplete" : "the header took too long");
    } while (!ParseHead());
    return true;
  }

  bool ParseHead() {
    if (!parser_.refusal()) wire_.Consume(parser_.Parse(wire_.input()).consumed);
    return parser_.refusal() || parser_.head_done();
  }

  // Some clients follow a body with a blank line, which does not begin a request.
  bool RequestHasBegun() {
    while (wire_.input().starts_with("\r\n")) wire_.Consume(2);
    return !wire_.input().empty() && wire_.input() != "\r";
  }

  bool AwaitRequest() {
    if (RequestHasBegun()) return true;
    if (!wire_.Flush().ok()) return false;
    wire_.Shrink();
    const Timeout timeout(wire_.limits().idle_timeout);
    while (wire_.Fill(/*idle=*/true).value_or(0) > 0) {
      if (RequestHasBegun()) return true;
    }
    return false;
  }

  // Returns false if the response is incomplete.
  bool Answer(Request& request, Response& response) {
    absl::Status status;
    if (!parser_.refusal()) {
      status = CatchExceptions([&] {
        std::optional<Timeout> timeout;
        if (wire_.limits().handler_timeout != absl::InfiniteDuration())
          timeout.emplace(wire_.limits().handler_timeout);
        return handler_(request, response);
      });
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

  absl::Status End(bool client_may_be_sending) {
    if (!wire_.Flush().ok()) return CheckCancelled();
    const bool patient = client_may_be_sending || parser_.refusal() || !wire_.input().empty();
    // A client that asked to close sends no more, so closing cannot cause a reset. A layer such as
    // TLS may still have something to say.
    const bool bare = dynamic_cast<DescriptorStream*>(&wire_.stream()) != nullptr;
    if (bare && !patient && parser_.done()) return absl::OkStatus();
    if (!wire_.broken()) net::Linger(wire_.stream(), patient ? kLingerTime : absl::ZeroDuration());
    return absl::OkStatus();
  }

  Wire wire_;
  RequestParser parser_;
  std::string scratch_;
  const ServerOptions& options_;
  const Handler handler_;
  const SocketAddress& peer_;
};

absl::Status ServeConnection(Stream& stream, Handler handler, const ServerOptions& options,
                             const SocketAddress& peer) {
  return internal::Connection(stream, handler, options, peer).Run();
}

// Connections inherit it. Without it they still work.
void internal::LimitUnsent(net::TcpListener& listener) {
  net::SetSocketOption(listener, IPPROTO_TCP, TCP_NOTSENT_LOWAT, kMaxUnsent).IgnoreError();
}

namespace {

template <typename Listener>
absl::Status ServeOn(Listener& listener, Handler handler, const ServerOptions& options) {
  auto serve = [&](net::SocketStream& stream) {
    WEFT_RETURN_IF_ERROR(ServeConnection(stream, handler, options, stream.peer_address()));
    stream.Close().IgnoreError();  // It has lingered already, if it needed to.
    return absl::OkStatus();
  };
  return net::Serve(listener, serve, options.serve);
}

}  // namespace

absl::Status Serve(net::TcpListener& listener, Handler handler, const ServerOptions& options) {
  internal::LimitUnsent(listener);
  return ServeOn(listener, handler, options);
}

absl::Status Serve(net::UnixListener& listener, Handler handler, const ServerOptions& options) {
  return ServeOn(listener, handler, options);
}

}  // namespace weft::http
