#include "weft/net/grpc/server.h"

#include <cerrno>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/grpc/internal/fields.h"
#include "weft/net/http/error.h"
#include "weft/net/http/text.h"
#include "weft/net/serve.h"

namespace weft::grpc {
namespace {

metrics::Counter CallsOf(std::string_view method, absl::StatusCode code) {
  static const metrics::Family<metrics::Counter> calls(
      "weft_grpc_calls_total", "gRPC calls that a server has ended.", {"method", "code"});
  return calls.With({method, absl::StatusCodeToString(code)});
}

// As over HTTP, the client sees the error's detail and not its cause.
absl::Status PresentableHttpError(const ServerCall& call, const absl::Status& status) {
  const http::Failure failure = http::Failure::Of(status);
  if (failure.status >= 500) net::ReportError(Annotate(status, call.method()));
  return {status.code(),
          failure.detail.empty() ? http::ReasonPhrase(failure.status) : failure.detail};
}

// What the client may see of a method's status. A dependency's error is logged instead, unless it
// only says that the client has left or that the client's own `deadline` has passed.
absl::Status Presentable(const ServerCall& call, const absl::Status& status, Instant deadline) {
  if (status.ok()) return status;
  if (http::IsError(status)) return PresentableHttpError(call, status);
  if (!IsFromDependency(status)) return status;
  if (absl::IsCancelled(status) && net::Draining())
    return absl::UnavailableError("the server is shutting down");
  const bool client_gave_up = absl::IsCancelled(BeginWait()) || Now() >= deadline;
  if (!client_gave_up || !IsCancellation(status)) net::ReportError(Annotate(status, call.method()));

  if (ErrnoOf(status) == ENOMEM && absl::IsResourceExhausted(status))
    return absl::ResourceExhaustedError("the server is overloaded: it has no memory to spare");
  if (absl::IsCancelled(status)) return absl::CancelledError("cancelled");
  if (absl::IsDeadlineExceeded(status)) return absl::DeadlineExceededError("timed out");
  const bool keeps_code = absl::IsUnavailable(status) || absl::IsResourceExhausted(status);
  return {keeps_code ? status.code() : absl::StatusCode::kInternal,
          absl::StrCat(call.method(), " failed, and its server's log has the cause")};
}

absl::Status RefuseUnknownMethods(http::Request& request, http::Response& response,
                                  http::Handler next) {
  if (!request.pattern().empty() || !internal::IsGrpc(request.headers()))
    return next(request, response);
  response.AddHeader("content-type", internal::kContentType);
  internal::EncodeStatus(
      absl::UnimplementedError(absl::StrCat("there is no method ", request.path())),
      response.headers());
  return response.Send();
}

}  // namespace

Server::Server(const ServerOptions& options) : options_(options) { Use(RefuseUnknownMethods); }

Server& Server::AddServiceAs(std::string_view name, Service& service,
                             const http::RouteLimits& limits) {
  service_names_.emplace_back(name);
  for (const Service::Method& method : service.methods_) {
    const std::string path = absl::StrCat("/", name, "/", method.name);
    http::RouteLimits own = limits;
    if (!own.max_body_size) own.max_body_size = UINT64_MAX;

    auto answer = [this, &method, successes = CallsOf(path, absl::StatusCode::kOk)](
                      http::Request& request, http::Response& response) {
      return Answer(method, successes, request, response);
    };
    Add("POST", path, answer, own);
  }
  return *this;
}

Server& Server::Intercept(ServerInterceptor interceptor) {
  interceptors_.push_back(std::move(interceptor));
  return *this;
}

absl::Status Server::Run(const Service::Method& method, size_t interceptor,
                         ServerCall& call) const {
  if (interceptor < interceptors_.size())
    return interceptors_[interceptor](call, [&] { return Run(method, interceptor + 1, call); });
  absl::Status status = method.run(call);
  return status.ok() ? call.UnnoticedFailure() : status;
}

absl::Status Server::Answer(const Service::Method& method, const metrics::Counter& successes,
                            http::Request& request, http::Response& response) const {
  if (!internal::IsGrpc(request.headers()))
    return http::Error(415, "this is a gRPC method, which takes application/grpc");
  ServerCall call(request, response, options_.max_message_size, options_.compress);
  call.may_pause_ = method.reads_stream;
  Instant deadline = Instant::Never();
  absl::Status status = CatchExceptions([&] {
    std::optional<Timeout> timeout;
    if (const auto text = request.headers().Get("grpc-timeout")) {
      const std::optional<absl::Duration> limit = internal::ParseTimeout(*text);
      if (!limit) return absl::InternalError("grpc-timeout is malformed");
      deadline = request.arrival() + *limit;
      timeout.emplace(deadline);
      WEFT_RETURN_IF_ERROR(BeginWait());
    }
    return Run(method, 0, call);
  });
  status = Presentable(call, status, deadline);
  absl::Status sent = call.Finish(status);
  // Its metadata cannot be sent, or there is no room for its reply.
  if (absl::IsInvalidArgument(sent) || (absl::IsResourceExhausted(sent) && !response.begun())) {
    call.trailing_metadata_.Clear();
    call.reply_metadata_.Clear();
    status = Presentable(call, sent, deadline);
    sent = call.Finish(status);
  }
  if (status.ok()) {
    successes.Add();
  } else {
    CallsOf(call.method(), status.code()).Add();
  }
  // The stream has been reset, by the client or for a write that was cancelled.
  return IsCancellation(sent) ? absl::OkStatus() : sent;
}

}  // namespace weft::grpc
