#include "weft/net/http/internal/client/http1_client.h"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "weft/coro/cancel.h"
#include "weft/coro/event.h"
#include "weft/coro/fiber.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"
#include "weft/net/http/internal/client/request_body.h"
#include "weft/net/http/internal/exchange/characters.h"

namespace weft::http::internal {
namespace {

constexpr int kMaxInterimReplies = 16;
constexpr absl::Duration kPausedSource = absl::Milliseconds(250);

absl::Status Unwanted() { return ErrnoStatus(EPIPE, "upload"); }

}  // namespace

// The sending of one request's body, which may overlap with its reply.
struct Http1Client::Upload {
  bool awaits_continue = false;
  bool withheld = false;  // The reply came instead of "100 Continue".
  Event decided;
  bool in_source = false;
  bool ends_call = false;  // The reply is over, and the call waits only for this.
  absl::Status status = Unwanted();
};

Http1Client::Http1Client(std::unique_ptr<net::pool::Transport> transport,
                         const ClientOptions& options)
    : options_(options),
      transport_(std::move(transport)),
      parser_(options.max_header_size),
      http_(transport_->stream(), parser_, limits) {
  incoming_ = &reply_;
  limits.max_body_size = UINT64_MAX;
}

bool Http1Client::IsGood() const {
  const Descriptor& socket = transport_->socket->descriptor();
  return !socket.host().HasInput(socket.fd());
}

absl::Status Http1Client::Run(const Url& url, const Call& call,
                              absl::FunctionRef<absl::Status(Exchange&)> receive) {
  Wire& wire = http_.wire;
  answered_ = closed_ = reusable_ = false;
  sending_ = true;
  limits.body_timeout = limits.write_timeout = call.io_timeout.value_or(options_.io_timeout);
  home.MoveHere();
  http_.Reset();
  WriteHead(url, call);

  Upload upload{.awaits_continue = AwaitsContinue(call)};
  auto send = [&] {
    upload.status = SendBody(call, upload);
    sending_ = false;
    sent_at_ = Now();
    if (upload.ends_call) Abort();
    // If the server stops taking the request, its reply says more than the failed write does.
    const bool server_left =
        upload.withheld || (!wire.write_error().ok() && !IsCancellation(upload.status));
    return server_left ? absl::OkStatus() : upload.status;
  };
  absl::Status received;
  bool accepted = false;
  WEFT_RETURN_IF_ERROR(WithScope([&](Scope& scope) {
    home.Enter(scope);
    const bool small =
        !call.body_source && call.body.size() <= kSmallBody && !upload.awaits_continue;
    WEFT_RETURN_IF_ERROR(small ? send() : scope.Spawn({.name = "upload"}, send));
    received = ReadHead(call, upload);
    if (received.ok()) received = receive(*this);
    // A server may accept a request before it has all of the body.
    accepted = received.ok() && reply_.done && reply_.status < 300;
    if (sending_ && accepted) AwaitUpload(upload);
    if (sending_ && BeginWait().ok()) Abort();
    return absl::OkStatus();
  }));
  const int error = upload.withheld ? EPIPE : ErrnoOf(upload.status);
  if (accepted && error != EPIPE && error != ECONNRESET) received = upload.status;
  reusable_ = received.ok() && upload.status.ok() && !closed_ && reply_.done && !reply_.refusal &&
              reply_.keep_alive && reply_.status != 101 && wire.input().empty() &&
              !(transport_->tls && transport_->tls->HasBufferedInput()) &&
              !call.headers.HasToken("Connection", "close");
  if (reusable_ && http_.body_read() > kSmallBody) wire.Shrink();
  return received;
}

// Returns when the upload ends, or has stalled on its source after the server closed the
// connection.
void Http1Client::AwaitUpload(Upload& upload) {
  upload.ends_call = true;
  http_.wire.Fill().IgnoreError();  // After a whole reply, stray bytes are as final as a close.
  closed_ = BeginWait().ok();
  for (uint64_t before = http_.wire.activity(); Sleep(kPausedSource).ok();
       before = http_.wire.activity()) {
    upload.withheld = closed_ && upload.in_source && http_.wire.activity() == before;
    if (upload.withheld) return;
  }
}

void Http1Client::WriteHead(const Url& url, const Call& call) {
  std::string& out = http_.wire.output();
  const std::optional<std::string_view> host = call.headers.Get("Host");
  Append(out, call.method, " ", url.target,
         " HTTP/1.1\r\nHost: ", host ? std::string(*host) : url.Authority(), "\r\n");
  for (const auto [name, value] : call.headers) {
    if (!SameName(name, "Host")) Append(out, name, ": ", value, "\r\n");
  }
  if (!call.upgrade.empty()) Append(out, "Connection: Upgrade\r\nUpgrade: ", call.upgrade, "\r\n");
  const std::optional<uint64_t> length = DeclaredLength(call);
  http_.AppendFraming(length, !length && HasRequestBody(call));
  out += "\r\n";
}

absl::Status Http1Client::SendBody(const Call& call, Upload& upload) {
  if (upload.awaits_continue || call.body_source) WEFT_RETURN_IF_ERROR(http_.wire.Flush());
  if (upload.awaits_continue) {
    {
      const Timeout timeout(kContinueTimeout);
      upload.decided.Wait().IgnoreError();
    }
    upload.awaits_continue = false;
    if (upload.withheld) return Unwanted();
  }
  return SendRequestBody(call, *this, upload.in_source);
}

absl::Status Http1Client::Write(std::string_view bytes, bool) { return http_.WriteBody(bytes); }

absl::Status Http1Client::End(const Headers& trailers) {
  http_.AppendEnd(trailers);
  return http_.wire.Flush();
}

absl::Status Http1Client::ReadHead(const Call& call, Upload& upload) {
  for (int interim = 0; interim <= kMaxInterimReplies; ++interim) {
    const bool doubtful = interim > 0 && parser_.irregular();
    parser_.Reset(call.method == "HEAD", doubtful);
    while (!http_.ParseHead()) {
      WEFT_ASSIGN_OR_RETURN(const bool more, ReceiveMore());
      if (more) continue;
      if (!http_.wire.input().empty())
        parser_.RefuseText("it ends within the line", http_.wire.input());
      if (reply_.refusal) break;
      return WithErrno(absl::UnavailableError("the server closed the connection"), ECONNRESET);
    }
    if (reply_.refusal) return Malformed();
    const int status = reply_.status;
    if (status > 101 && status < 200) {
      if (call.on_interim) call.on_interim(status, reply_.headers);
      continue;
    }
    // A success may still want the body, unless it is over already or says that it will close.
    const bool wants_body = status == 100 || (status < 300 && !reply_.done &&
                                              (reply_.keep_alive || !reply_.content_length));
    if (upload.awaits_continue && !upload.decided.is_set()) {
      upload.withheld = !wants_body;
      upload.decided.Set();
    }
    if (status == 101 && !Headers{{"Upgrade", call.upgrade}}.HasToken(
                             "Upgrade", reply_.headers.Get("Upgrade").value_or(""))) {
      return FromDependency(
          absl::UnimplementedError("the server switched to a protocol that was not asked for"));
    }
    if (status != 100) return absl::OkStatus();
  }
  return FromDependency(absl::DataLossError("malformed reply: too many interim replies"));
}

absl::StatusOr<bool> Http1Client::ReceiveMore() {
  std::optional<size_t> undelivered;
  for (Instant since = Now();;) {
    // The server's time runs from when it has the whole request. The kernel has no event for that.
    const Instant end = since + limits.body_timeout;
    const bool arrived = !sending_ && undelivered == 0U;
    const Timeout timeout(arrived ? end : std::min(end, Now() + limits.body_timeout / 8));
    absl::StatusOr<bool> more = http_.wire.Fill();
    answered_ = answered_ || more.value_or(false);
    closed_ = more.ok() ? !*more : ErrnoOf(more.status()) == ECONNRESET;
    if (more.ok() || !timeout.expired()) return more;
    const size_t before = std::exchange(undelivered, transport_->socket->Undelivered()).value_or(0);
    if (undelivered != before) sent_at_ = Now();
    since = sending_ ? Now() : std::max(since, sent_at_);
    if (Now() >= since + limits.body_timeout) return more;
  }
}

absl::StatusOr<size_t> Http1Client::Read(std::span<char> buffer) {
  WEFT_ASSIGN_OR_RETURN(const size_t size,
                        http_.ReadBody(buffer, [this] { return ReceiveMore(); }));
  if (reply_.refusal) return Malformed();
  return size;
}

absl::Status Http1Client::Malformed() const {
  return FromDependency(absl::DataLossError(
      absl::StrCat("malformed reply: ", reply_.refusal.value_or(Refusal{}).reason)));
}

}  // namespace weft::http::internal
