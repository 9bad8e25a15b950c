#include "weft/net/http/client.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/patterns.h"
#include "weft/coro/status.h"
#include "weft/loop/support/read_to_end.h"
#include "weft/net/http/internal/client/origins.h"
#include "weft/net/http/internal/client/redirect.h"
#include "weft/net/http/internal/client/send.h"
#include "weft/net/http/internal/exchange/checks.h"
#include "weft/net/http/text.h"
#include "weft/net/http/trace.h"
#include "weft/net/http/url.h"

namespace weft::http {
namespace {

using internal::Exchange;
using internal::IsIdempotent;
using internal::SendTo;

absl::Status Check(const Call& call) {
  if (!IsValid({call.method, ""})) return InvalidInput("the method is not one word");
  if (call.body_source && !call.body.empty())
    return InvalidInput("give a body or a body_source, not both");
  if (!call.upgrade.empty() && (call.body_source || !call.body.empty() || call.trailers != nullptr))
    return InvalidInput("an upgrade cannot have a body");
  WEFT_RETURN_IF_ERROR(internal::CheckField({"Upgrade", call.upgrade}, "header"));
  return internal::CheckFields(call.headers, "header");
}

// Reads a short body, so that the connection can be used again.
void Skip(Exchange& exchange) {
  std::array<char, 1024> buffer;
  const Timeout timeout(absl::Milliseconds(100));
  auto read = [&] { return exchange.Read(buffer); };
  for (int reads = 0; reads < 16; ++reads) {
    if (exchange.home.Run(read).value_or(0) == 0) return;
  }
}

// Nothing, unless the status invites another attempt.
std::optional<absl::Duration> PauseAskedFor(const internal::Message& reply) {
  if (reply.status != 429 && (reply.status < 502 || reply.status > 504)) return std::nullopt;
  const std::string_view text = reply.headers.Get("Retry-After").value_or("");
  if (int64_t seconds = 0; absl::SimpleAtoi(text, &seconds)) return absl::Seconds(seconds);
  const std::optional<absl::Time> date = ParseDate(text);
  return date ? *date - CurrentLoop().host().WallTime() : absl::ZeroDuration();
}

absl::Status SendWithRetries(internal::Origins& origins, const RetryOptions& options,
                             const Url& url, const Call& call,
                             absl::FunctionRef<absl::Status(Exchange&)> receive) {
  bool sent = false;
  if (options.max_attempts <= 1) return SendTo(origins, url, call, receive, sent);
  const bool repeatable =
      !call.body_source && (IsIdempotent(call.method) || call.headers.Get("Idempotency-Key"));
  for (Backoff backoff(options);; sent = false) {
    std::optional<absl::Duration> pause;
    bool delivered = false;
    auto judge = [&](Exchange& exchange) {
      if (const auto asked = PauseAskedFor(exchange.incoming()); asked && repeatable)
        pause = backoff.Next(*asked);
      delivered = !pause;
      if (delivered) return receive(exchange);
      Skip(exchange);
      return absl::OkStatus();
    };
    absl::Status status = SendTo(origins, url, call, judge, sent);
    // The caller's own timeout leaves no time for a pause.
    const bool transient = IsTransient(status) || absl::IsDeadlineExceeded(status) ||
                           ErrnoOf(status) == EPIPE || ErrnoOf(status) == ECONNRESET;
    if (!pause && !delivered && transient && (repeatable || !sent)) pause = backoff.Next();
    if (!pause) return status;
    WEFT_RETURN_IF_ERROR(Sleep(*pause));
  }
}

// Leaves out the query, which often holds secrets. An error that one of the caller's own functions
// made is left as it is, since a gRPC server would pass the URL on with its message.
absl::Status Named(const absl::Status& status, std::string_view method, const Url& url) {
  if (!IsFromDependency(status)) return status;
  return Annotate(status, absl::StrCat(EscapeForLog(method), " ", url.Origin(),
                                       url.target.substr(0, url.target.find('?'))));
}

}  // namespace

Client::Client(ClientOptions options)
    : origins_(std::make_unique<internal::Origins>(std::move(options))) {}
Client::~Client() = default;

absl::Status Client::Send(const Call& first,
                          absl::FunctionRef<absl::Status(IncomingReply&)> receive) {
  const ClientOptions& options = origins_->options();
  WEFT_ASSIGN_OR_RETURN(Url url, Url::Parse(first.url));
  if (const absl::Status status = Check(first); !status.ok())
    return Named(status, first.method, url);
  std::optional<Call> changed;
  const bool decodes =
      options.decoder && !first.headers.Get("Accept-Encoding") && !first.headers.Get("Range");
  if (decodes) changed.emplace(first).headers.Add("Accept-Encoding", options.decoder->coding);
  if (options.propagate_trace && CurrentTrace() != nullptr && !first.headers.Get("traceparent")) {
    Headers& headers = (changed ? *changed : changed.emplace(first)).headers;
    CurrentTrace()->AddTo(headers);
    WEFT_RETURN_IF_ERROR(internal::CheckFields(headers, "header"));
  }
  RetryOptions retry = options.retry;
  if (retry.budget == nullptr) retry.budget = &retry_budget_;

  const int max_redirects = first.max_redirects.value_or(options.max_redirects);
  std::string location;
  for (int redirects = 0;; ++redirects) {
    const Call& call = changed ? *changed : first;
    std::optional<std::pair<int, Url>> next;
    const absl::Status status =
        SendWithRetries(*origins_, retry, url, call, [&](Exchange& exchange) -> absl::Status {
          const internal::Message& head = exchange.incoming();
          if (max_redirects <= 0 || !internal::Redirects(call, head)) {
            IncomingReply reply(exchange, redirects == 0 ? first.url : location);
            if (decodes)
              reply.Decode(*options.decoder, call.max_body_size.value_or(options.max_body_size));
            return receive(reply);
          }
          if (redirects == max_redirects)
            return FromDependency(
                absl::ResourceExhaustedError(absl::StrCat("over ", max_redirects, " redirects")));
          WEFT_ASSIGN_OR_RETURN(Url to, url.Resolve(head.headers.Get("Location").value_or("")));
          next.emplace(head.status, std::move(to));
          Skip(exchange);
          return absl::OkStatus();
        });
    if (!status.ok()) return Named(status, call.method, url);
    if (!next) return status;
    changed = internal::Redirected(call, next->first, url, next->second);
    url = std::move(next->second);
    location = url.ToString();
  }
}

absl::StatusOr<Reply> Client::Fetch(const Call& call) {
  const size_t limit = call.max_body_size.value_or(origins_->options().max_body_size);
  Reply reply;
  WEFT_RETURN_IF_ERROR(Send(call, [&](IncomingReply& incoming) -> absl::Status {
    reply = {.status = incoming.status(),
             .headers = incoming.headers(),
             .declared_length = incoming.declared_length(),
             .url = std::string(incoming.url())};
    if (incoming.content_length().value_or(0) <= limit) {
      auto read = [&incoming](std::span<char> into) { return incoming.Read(into); };
      WEFT_ASSIGN_OR_RETURN(const size_t more, support::ReadToEnd(reply.body, 0, limit, read));
      reply.trailers = incoming.trailers();
      if (more == 0) return absl::OkStatus();
    }
    return FromDependency(absl::ResourceExhaustedError(
        absl::StrCat("the reply is over max_body_size, ", limit, " bytes")));
  }));
  return reply;
}

}  // namespace weft::http
