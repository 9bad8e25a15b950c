#include "weft/net/http/internal/server/pipeline.h"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/load_shedder.h"
#include "weft/coro/status.h"
#include "weft/net/http/error.h"
#include "weft/net/http/trace.h"
#include "weft/net/serve.h"

namespace weft::http::internal {
namespace {

constexpr int kClientLeft = 499;  // As nginx logs it.

// Whether the error is what a cancellation or a lost connection gives.
bool EchoesTheEnd(const absl::Status& status) {
  const int error = ErrnoOf(status);
  return IsCancellation(status) || error == EPIPE || error == ECONNRESET || error == EPROTO;
}

// Up to its first segment that begins with a digit, so that each id is not a kind of work.
std::string_view WithoutIds(std::string_view path) {
  auto starts_id = [](char a, char b) { return a == '/' && absl::ascii_isdigit(b); };
  return {path.begin(), std::ranges::adjacent_find(path, starts_id)};
}

// The functions below are not inline, to keep their frames from beneath every handler. A handler
// that waits for long, as a WebSocket's does, then fits in two pages.

[[gnu::noinline]] void InTraceOf(const Headers& headers, absl::FunctionRef<void()> answer) {
  std::optional<TraceContext> trace = TraceContext::Of(headers);
  if (!trace) return answer();
  const auto binding = BindTrace(*std::move(trace));
  answer();
}

[[gnu::noinline]] void Report(const Request& request, const absl::Status& status,
                              bool could_be_clients) {
  if (!BeginWait().ok() && EchoesTheEnd(status)) return;
  if (absl::IsCancelled(status) && net::Draining()) return;
  if (could_be_clients && Failure::Of(status).status < 500) return;
  net::ReportError(Annotate(status, absl::StrCat(request.method(), " ", request.path())));
}

// For a refusal that came after the reply had begun. The client sees only a reset, so the log must
// say which of the server's limits was met.
[[gnu::noinline]] void ReportIfOverLimit(const Request& request, const Refusal& refusal) {
  if (refusal.status != 413 && refusal.status != 408) return;
  const std::string_view limit = refusal.status == 413 ? "max_body_size" : "body_timeout";
  net::ReportError(Annotate(
      Error(refusal.status, refusal.reason),
      absl::StrCat(request.method(), " ", request.path(), ": the reply was cut short by ", limit)));
}

// For a request that is refused before any handler sees it. gRPC's clients would take HTTP's 431
// for Unknown and its 503 for a lost server, so they are told in their own terms that it was too
// much.
[[gnu::noinline]] absl::Status AnswerIfGrpc(const Request& request, Response& response,
                                            const Refusal& refusal) {
  constexpr std::string_view kGrpc = "application/grpc";
  const std::string_view type = request.headers().Get("Content-Type").value_or("");
  const bool is_grpc = type.substr(0, type.find_first_of("+;")) == kGrpc;
  if (!is_grpc || (refusal.status != 431 && refusal.status != 503)) return absl::OkStatus();
  response.AddHeader("content-type", kGrpc);
  response.AddHeader("grpc-status",
                     absl::StrCat(static_cast<int>(absl::StatusCode::kResourceExhausted)));
  response.AddHeader("grpc-message", refusal.reason);
  return response.Send();
}

}  // namespace

void Pipeline::Answer(ServerExchange& exchange, Handler handler, const ServerOptions& options) {
  auto answer = [&] { AnswerInTrace(exchange, handler, options); };
  const Headers& headers = exchange.incoming().headers;
  if (headers.Get("traceparent")) {
    InTraceOf(headers, answer);
  } else {
    answer();
  }
}

void Pipeline::AnswerInTrace(ServerExchange& exchange, Handler handler,
                             const ServerOptions& options) {
  exchange.parameters.clear();
  Request request(exchange);
  Response response(request, options.render_error);
  exchange.Run([&] {
    absl::Status status;
    if (const std::optional<Refusal>& refusal = exchange.incoming().refusal) {
      status = AnswerIfGrpc(request, response, *refusal);
    } else {
      status = CatchExceptions([&] {
        if (handler.is_router()) return handler(request, response);
        request.limits_applied_ = true;
        WEFT_RETURN_IF_ERROR(CheckLength(request));
        auto run = [&] {
          return RunHandler(request, KindOf(request), [&] { return handler(request, response); });
        };
        return exchange.limits.shed_load
                   ? RunOrShed(WithoutIds(request.path()), request, response, run)
                   : run();
      });
    }
    // The server is stopping, or the client has left.
    if (!status.ok() && !exchange.dismissed && !BeginWait().ok() && !response.ended_)
      exchange.Abort();
    status = response.Conclude(std::move(status));
    if (status.ok()) return;
    if (const std::optional<Refusal>& refusal = exchange.incoming().refusal) {
      const bool had_own_reply = response.head_sent_ && response.status_ != refusal->status;
      if (had_own_reply && !response.answered_error_) ReportIfOverLimit(request, *refusal);
      return;
    }
    Report(request, status, response.answered_error_ || !response.head_sent_);
  });
  if (!response.head_sent_) response.status_ = kClientLeft;
  if (options.record_metrics)
    exchange.metrics.Record(request.method(), request.pattern(), response.status_,
                            exchange.arrival);
  if (!options.on_response || request.method().empty()) return;
  response.whole_ = exchange.AwaitSent();
  options.on_response(request, response);
}

[[gnu::noinline]] absl::Status Pipeline::CheckLength(const Request& request) {
  ServerExchange& exchange = request.exchange_;
  const uint64_t limit = exchange.limits.max_body_size;
  if (exchange.incoming().content_length.value_or(0) <= limit) return absl::OkStatus();
  return exchange.AtHome([&] {
    exchange.Refuse(413, TooLarge(limit));
    return Error(413, TooLarge(limit));
  });
}

[[gnu::noinline]] absl::Status Pipeline::RunOrShed(std::string_view route, const Request& request,
                                                   Response& response,
                                                   absl::FunctionRef<absl::Status()> function) {
  constexpr size_t kLongestRoute = 128;
  bool ran = false;
  absl::Status status = net::RunOrShed(
      absl::StrCat(KnownMethod(request.method()), " ", route.substr(0, kLongestRoute)), [&] {
        ran = true;
        return function();
      });
  if (ran || !WasShed(status)) return status;
  response.AddHeader("Retry-After", "1");
  return response.SendError(503, status.message());
}

absl::StatusOr<bool> Pipeline::HasTrailersYet(const Request& request) {
  return request.exchange_.AtHome(
      [&]() -> absl::StatusOr<bool> { return !request.trailers().empty(); });
}

size_t Pipeline::KindOf(const Request& request) {
  if (request.exchange_.spreader == nullptr) return 0;  // Only a Spreader uses the kind.
  return std::hash<std::string_view>()(WithoutIds(request.path()));
}

[[gnu::noinline]] absl::Status Pipeline::Within(absl::Duration limit,
                                                absl::FunctionRef<absl::Status()> function) {
  const Timeout timeout(limit);
  return function();
}

}  // namespace weft::http::internal
