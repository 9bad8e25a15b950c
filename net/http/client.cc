#include "weft/net/http/client.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/loop/support/read_to_end.h"
#include "weft/net/http/internal/client_connection.h"
#include "weft/net/http/internal/connection_pool.h"
#include "weft/net/http/url.h"

namespace weft::http {
namespace {

bool IsOneOf(std::string_view method, std::initializer_list<std::string_view> methods) {
  return std::ranges::find(methods, method) != methods.end();
}

absl::StatusOr<std::string> FormatHead(const Call& call, const Url& url) {
  if (!IsValid({call.method, ""})) return absl::InvalidArgumentError("the method is not one word");
  if (call.body_source && !call.body.empty())
    return absl::InvalidArgumentError("give a body or a body_source, not both");
  std::string fields;
  std::string host = url.Authority();
  for (const auto& [name, value] : call.headers) {
    const bool frames = absl::EqualsIgnoreCase(name, "Content-Length") ||
                        absl::EqualsIgnoreCase(name, "Transfer-Encoding");
    if (frames || !IsValid({name, value})) {
      return absl::InvalidArgumentError(absl::StrCat(
          "header \"", EscapeForLog(name),
          frames ? "\" is set by the client" : "\" has a character that HTTP does not allow"));
    }
    if (absl::EqualsIgnoreCase(name, "Host")) {
      host = value;
    } else {
      absl::StrAppend(&fields, name, ": ", value, "\r\n");
    }
  }
  if (call.body_source && !call.body_length) {
    fields += "Transfer-Encoding: chunked\r\n";
  } else if (call.body_source || !call.body.empty() ||
             IsOneOf(call.method, {"POST", "PUT", "PATCH"})) {
    absl::StrAppend(&fields,
                    "Content-Length: ", call.body_source ? *call.body_length : call.body.size(),
                    "\r\n");
  }
  return absl::StrCat(call.method, " ", url.target, " HTTP/1.1\r\nHost: ", host, "\r\n", fields,
                      "\r\n");
}

absl::Status SendTo(internal::ConnectionPool& pool, const Url& url, const Call& call,
                    absl::FunctionRef<absl::Status(IncomingReply&)> receive) {
  WEFT_ASSIGN_OR_RETURN(const std::string head, FormatHead(call, url));
  WEFT_RETURN_IF_ERROR(CheckCancelled());
  std::unique_ptr<internal::ClientConnection> connection = pool.TakeIdle(url);
  absl::Status status;
  if (connection != nullptr) {
    status = connection->Exchange(head, call, receive);
    const bool repeatable =
        !call.body_source &&
        IsOneOf(call.method, {"GET", "HEAD", "PUT", "DELETE", "OPTIONS", "TRACE"});
    if (!status.ok() && repeatable && connection->closed_unanswered()) connection = nullptr;
  }
  if (connection == nullptr) {
    WEFT_ASSIGN_OR_RETURN(connection, pool.Connect(url));
    status = connection->Exchange(head, call, receive);
  }
  if (connection->reusable()) pool.PutIdle(url, std::move(connection));
  return status;
}

}  // namespace

int IncomingReply::status() const { return connection_.head().status; }
const Headers& IncomingReply::headers() const { return connection_.head().headers; }
std::optional<uint64_t> IncomingReply::content_length() const {
  return connection_.head().content_length;
}
absl::StatusOr<size_t> IncomingReply::Read(std::span<char> buffer) {
  return connection_.ReadBody(buffer);
}

Client::Client(ClientOptions options)
    : pool_(std::make_unique<internal::ConnectionPool>(std::move(options))) {}
Client::~Client() = default;

absl::Status Client::Send(const Call& call,
                          absl::FunctionRef<absl::Status(IncomingReply&)> receive) {
  WEFT_ASSIGN_OR_RETURN(const Url url, Url::Parse(call.url));
  absl::Status status = SendTo(*pool_, url, call, receive);
  if (status.ok()) return status;
  // Without the query, which often holds secrets.
  absl::Status named(status.code(), absl::StrCat(EscapeForLog(call.method), " ", url.Origin(),
                                                 url.target.substr(0, url.target.find('?')), ": ",
                                                 status.message()));
  status.ForEachPayload(
      [&](std::string_view type, const absl::Cord& payload) { named.SetPayload(type, payload); });
  return named;
}

absl::StatusOr<Reply> Client::Fetch(const Call& call) {
  const size_t limit = pool_->options().max_body_size;
  Reply reply;
  WEFT_RETURN_IF_ERROR(Send(call, [&](IncomingReply& incoming) -> absl::Status {
    reply.status = incoming.status();
    reply.headers = incoming.headers();
    if (incoming.content_length().value_or(0) <= limit) {
      auto read = [&incoming](std::span<char> into) { return incoming.Read(into); };
      WEFT_ASSIGN_OR_RETURN(const size_t more, support::ReadToEnd(reply.body, 0, limit, read));
      if (more == 0) return absl::OkStatus();
    }
    return absl::ResourceExhaustedError(
        absl::StrCat("the reply is over max_body_size, ", limit, " bytes"));
  }));
  return reply;
}

}  // namespace weft::http
