#include "weft/net/http/internal/client_connection.h"

#include <algorithm>
#include <cerrno>
#include <limits>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"

namespace weft::http::internal {
namespace {

// A body up to this size fits the socket's buffer, so sending it need not overlap with reading.
constexpr size_t kSmallBody = size_t{8} << 10;
constexpr int kMaxInterimReplies = 16;

}  // namespace

ClientConnection::ClientConnection(net::TcpStream tcp, const ClientOptions& options)
    : limits_{.max_header_size = options.max_header_size,
              .max_body_size = std::numeric_limits<uint64_t>::max(),
              .body_timeout = options.io_timeout,
              .write_timeout = options.io_timeout},
      tcp_(std::move(tcp)) {
  wire_.emplace(tcp_, limits_);
}

absl::Status ClientConnection::StartTls(const tls::ClientContext& context, std::string_view host) {
  WEFT_ASSIGN_OR_RETURN(tls_, context.Connect(tcp_, host));
  wire_.emplace(*tls_, limits_);
  return absl::OkStatus();
}

bool ClientConnection::spoiled() const {
  return tcp_.descriptor().host().HasInput(tcp_.descriptor().fd());
}

absl::Status ClientConnection::Exchange(std::string_view head, const Call& call,
                                        absl::FunctionRef<absl::Status(IncomingReply&)> receive) {
  answered_ = closed_ = reusable_ = false;
  sending_ = true;
  wire_->output() = head;
  absl::Status sent = absl::UnknownError("not sent");
  // If the server stops taking the request, its reply says more than the failed write does.
  auto send = [&] {
    sent = SendBody(call);
    sending_ = false;
    sent_at_ = Now();
    const bool server_left = wire_->broken() && !IsCancellation(sent);
    return server_left ? absl::OkStatus() : sent;
  };

  absl::Status received;
  bool accepted = false;
  WEFT_RETURN_IF_ERROR(WithScope([&](Scope& scope) {
    WEFT_RETURN_IF_ERROR(!call.body_source && call.body.size() <= kSmallBody
                             ? send()
                             : scope.Spawn({.name = "upload"}, send));
    received = ReadHead(call.method == "HEAD");
    IncomingReply reply(*this);
    if (received.ok()) received = receive(reply);
    // A server may accept a request before it has all of the body.
    accepted = received.ok() && parser_.done() && this->head().status < 300;
    if (sending_ && !accepted) scope.Cancel();
    return absl::OkStatus();
  }));
  if (accepted && ErrnoOf(sent) != EPIPE && ErrnoOf(sent) != ECONNRESET) received = sent;
  reusable_ = received.ok() && sent.ok() && parser_.done() && !parser_.refusal() &&
              this->head().keep_alive && wire_->input().empty() &&
              !(tls_ && tls_->HasBufferedInput()) &&
              std::ranges::none_of(call.headers, [](const auto& header) {
                return absl::EqualsIgnoreCase(header.first, "Connection") &&
                       absl::StrContainsIgnoreCase(header.second, "close");
              });
  if (reusable_) wire_->Shrink();
  return received;
}

absl::Status ClientConnection::SendBody(const Call& call) {
  if (!call.body_source) return wire_->Flush(call.body);
  WEFT_RETURN_IF_ERROR(wire_->Flush());
  std::vector<char> buffer(size_t{64} << 10);
  for (uint64_t total = 0;;) {
    WEFT_ASSIGN_OR_RETURN(const size_t size, call.body_source(buffer));
    WEFT_REQUIRE(size <= buffer.size(), "a body source returns how much of the buffer it filled");
    total += size;
    if (call.body_length && (size == 0 ? total != *call.body_length : total > *call.body_length)) {
      return absl::InvalidArgumentError("the body's length is not its body_length");
    }
    if (!call.body_length)
      absl::StrAppend(&wire_->output(), absl::Hex(size), size == 0 ? "\r\n\r\n" : "\r\n");
    WEFT_RETURN_IF_ERROR(wire_->Flush({buffer.data(), size}, call.body_length ? "" : "\r\n"));
    if (size == 0) return absl::OkStatus();
  }
}

absl::Status ClientConnection::ReadHead(bool without_body) {
  for (int interim = 0; interim <= kMaxInterimReplies; ++interim) {
    parser_.Reset(without_body);
    for (;;) {
      wire_->Consume(parser_.Parse(wire_->input()).consumed);
      if (parser_.refusal()) return Malformed();
      if (parser_.head_done()) break;
      WEFT_ASSIGN_OR_RETURN(const size_t size, ReceiveMore());
      if (size == 0)
        return WithErrno(absl::UnavailableError("the server closed the connection"), ECONNRESET);
    }
    if (head().status == 101) return absl::UnimplementedError("the server switched protocols");
    if (head().status >= 200) return absl::OkStatus();
  }
  return absl::DataLossError("malformed reply: too many interim replies");
}

absl::StatusOr<size_t> ClientConnection::ReceiveMore() {
  std::optional<size_t> undelivered;
  for (Instant since = Now();;) {
    // The server's time runs from when it has the whole request. The kernel has no event for that.
    const Instant end = since + limits_.body_timeout;
    const bool arrived = !sending_ && undelivered == 0U;
    const Timeout timeout(arrived ? end : std::min(end, Now() + limits_.body_timeout / 8));
    absl::StatusOr<size_t> size = wire_->Fill();
    answered_ = answered_ || size.value_or(0) > 0;
    closed_ = size.ok() ? *size == 0 : ErrnoOf(size.status()) == ECONNRESET;
    if (size.ok() || !timeout.expired()) return size;
    const size_t before = std::exchange(undelivered, tcp_.Undelivered()).value_or(0);
    if (undelivered != before) sent_at_ = Now();
    since = sending_ ? Now() : std::max(since, sent_at_);
    if (Now() >= since + limits_.body_timeout) return size;
  }
}

absl::StatusOr<size_t> ClientConnection::ReadBody(std::span<char> buffer) {
  if (buffer.empty()) return absl::InvalidArgumentError("read: the buffer is empty");
  WEFT_RETURN_IF_ERROR(BeginWait());
  while (!parser_.refusal()) {
    if (parser_.done()) return 0;
    const auto [consumed, produced] = parser_.Parse(wire_->input(), buffer);
    wire_->Consume(consumed);
    if (produced > 0) return produced;
    if (consumed > 0 || parser_.refusal()) continue;
    WEFT_ASSIGN_OR_RETURN(const size_t size, ReceiveMore());
    if (size == 0) parser_.EndOfStream();
  }
  return Malformed();
}

absl::Status ClientConnection::Malformed() const {
  return absl::DataLossError(absl::StrCat("malformed reply: ", parser_.refusal()->reason));
}

}  // namespace weft::http::internal
