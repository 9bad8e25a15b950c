#include "weft/net/grpc/internal/client_stream.h"

#include <cerrno>
#include <cstddef>
#include <span>
#include <string>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"
#include "weft/net/grpc/internal/fields.h"
#include "weft/net/http/trace.h"

namespace weft::grpc::internal {
namespace {

using http::internal::Http2Error;

const absl::Status& EndedByServer() {
  static const absl::NoDestructor<absl::Status> status(FromDependency(
      absl::OutOfRangeError("the call has ended: return this, and it gives its own status")));
  return *status;
}

}  // namespace

void Attempt::OnClose() {
  Http2Request::OnClose();
  call_.WatchOverBody();
}

ClientStream::ClientStream(const Target& target, net::pool::Pool& pool, std::string_view method,
                           const CallOptions& options)
    : target_(target),
      pool_(pool),
      place_(pool),
      method_(method),
      options_(options),
      compress_(options.compress.value_or(target.options.compress)),
      reader_(target.options.max_message_size, false) {
  place_.waits_for_server = options.wait_for_ready.value_or(target.options.wait_for_ready);
}

absl::Status ClientStream::Exchange(const Message* request, Message* reply,
                                    absl::FunctionRef<absl::Status(Duplex&)> body) {
  if (options_.reply != nullptr) *options_.reply = {};
  WEFT_RETURN_IF_ERROR(EncodeMetadata(options_.metadata, metadata_));
  if (target_.options.propagate_trace && http::CurrentTrace() != nullptr &&
      !metadata_.Get("traceparent")) {
    Metadata trace;
    http::CurrentTrace()->AddTo(trace);
    WEFT_RETURN_IF_ERROR(EncodeMetadata(trace, metadata_));
  }
  WEFT_RETURN_IF_ERROR(http::internal::CheckHeadSize(metadata_, method_.size()));
  reads_stream_ = reply == nullptr;
  if (request != nullptr) WEFT_RETURN_IF_ERROR(only_request_.Set(*request, compress_));
  writes_closed_ = request != nullptr;
  WEFT_RETURN_IF_ERROR(Open());
  if (request == nullptr || reply == nullptr) WEFT_RETURN_IF_ERROR(RunBody(body));
  // If a read was cancelled and the caller ignored that, the call must not pass for whole.
  if (request != nullptr && reply == nullptr)
    return outcome_.value_or(read_failed_ ? BeginWait() : absl::OkStatus());
  writes_closed_ = true;
  attempt_->Finish({});
  return reply != nullptr ? ReadOnly(*reply) : AwaitStatus();
}

absl::Status ClientStream::RunBody(absl::FunctionRef<absl::Status(Duplex&)> body) {
  absl::Status status;
  WEFT_RETURN_IF_ERROR(WithScope([&](Scope& scope) {
    home_.Enter(scope);
    body_scope_ = &scope;
    const absl::Cleanup leave = [&] {
      body_scope_ = nullptr;
      // If the call still needs a stream, the caller's own fiber opens it from here on.
      if (reopening_) scope.Cancel();
    };
    if (IsRefused()) WatchOverBody();
    status = body(*this);
  }));
  if (cancelled_body_ && absl::IsCancelled(status)) return BeginWait();
  // If the deadline passed while writes were being dropped, the server's failure is the real cause.
  if (dropped_writes_ > 0 && absl::IsDeadlineExceeded(status) && !ServersFailure().ok())
    return StatusAtEnd();
  stopped_by_write_ =
      stopped_by_write_ && absl::IsOutOfRange(status) && Repeats(status, EndedByServer());
  return stopped_by_write_ ? absl::OkStatus() : status;
}

void ClientStream::WatchOverBody() {
  if (body_scope_ == nullptr || reopening_ || attempt_->open()) return;
  if (IsRefused()) {
    // This fiber has the call's deadline, and not the timeout around some read or write. If there
    // is no memory for it, the next read or write does its work.
    auto reopen = [this] { Reopen().IgnoreError(); };
    reopening_ = body_scope_->Spawn({.name = "gRPC resend"}, reopen).ok();
  } else if (!reads_stream_ && !attempt_->finishing() && !write_was_cancelled_) {
    // With nothing to read, the function could not otherwise learn of the end.
    cancelled_body_ = true;
    body_scope_->Cancel();
  }
}

absl::Status ClientStream::Open() {
  const ChannelOptions& channel = target_.options;
  WEFT_ASSIGN_OR_RETURN(net::pool::Lease lease, pool_.Acquire(place_));
  if (outcome_) {  // A write was cancelled while this fiber waited to send the call again.
    lease.Release(net::pool::Outcome::kUnused);
    return *outcome_;
  }
  const std::string timeout = deadline_ != Instant::Never() ? FormatTimeout(deadline_ - Now()) : "";
  const http::Header first[] = {{":method", "POST"},
                                {":scheme", channel.tls ? "https" : "http"},
                                {":path", method_},
                                {":authority", channel.authority},
                                {timeout.empty() ? "" : "grpc-timeout", timeout},
                                {"te", "trailers"},
                                {"content-type", kContentType},
                                {compress_ ? "grpc-encoding" : "", "gzip"},
                                {"grpc-accept-encoding", "gzip"}};
  attempt_.emplace(*this).Open(std::move(lease), first, metadata_, false);

  if (body_scope_ != nullptr) {
    attempt_->Queue(only_request_.bytes());  // The function may be waiting to read.
  } else if (const std::string_view request = only_request_.bytes(); !request.empty()) {
    // If the stream closes meanwhile, reading tells why.
    if (absl::Status status = Send(request); status != EndedByServer())
      WEFT_RETURN_IF_ERROR(status);
  }
  attempt_->Queue(written_);
  if (writes_closed_) attempt_->Finish({});
  return absl::OkStatus();
}

absl::Status ClientStream::ReopenIfRefused() {
  while (reopening_ && !outcome_)
    WEFT_RETURN_IF_ERROR(reopening_changed_.Wait("a call to be sent again"));
  if (!IsRefused()) return absl::OkStatus();
  reopening_ = true;
  return Reopen();
}

absl::Status ClientStream::Reopen() {
  const absl::Cleanup done = [this] {
    reopening_ = false;
    reopening_changed_.NotifyAll();
    if (!IsRefused()) WatchOverBody();
  };
  while (waiting_in_attempt_ > 0)
    WEFT_RETURN_IF_ERROR(reopening_changed_.Wait("a refused stream's reader and writer"));
  while (IsRefused()) {
    WEFT_RETURN_IF_ERROR(BeginWait());
    absl::StatusOr<bool> again = true;
    if (!attempt_->resend_granted) again = place_.MayResend(attempt_->connection_stayed_open());
    // A resend that is cancelled has been paid for, and whoever takes it up must not pay again.
    attempt_->resend_granted = again.value_or(true);
    absl::Status status = again.status();
    if (again.ok()) status = *again ? Open() : StatusOfLoss(attempt_->AwaitInput());
    if (status.ok()) continue;
    if (!BeginWait().ok()) return status;
    Conclude(std::move(status)).IgnoreError();
  }
  return absl::OkStatus();
}

absl::Status ClientStream::WaitInAttempt(absl::FunctionRef<absl::Status()> wait) {
  ++waiting_in_attempt_;
  absl::Status status = wait();
  --waiting_in_attempt_;
  reopening_changed_.NotifyAll();
  return status;
}

// A server refuses a call within a round trip, in which flow control lets little be written.
void ClientStream::Remember(std::string_view bytes) {
  constexpr size_t kMaxRemembered = size_t{256} << 10;
  if (!attempt_->can_be_sent_again) return;
  if (!attempt_->answered() && written_.size() + bytes.size() <= kMaxRemembered) {
    written_ += bytes;
    return;
  }
  attempt_->can_be_sent_again = false;
  std::string().swap(written_);
}

absl::Status ClientStream::Send(std::string_view bytes) {
  absl::Status status =
      WaitInAttempt([&] { return attempt_->Send(bytes, absl::InfiniteDuration()); });
  if (status.ok()) return status;
  if (!attempt_->open()) return EndedByServer();
  return CancelForWrite(std::move(status));
}

// The write's error tells the caller's function that the call is over. Cancelling that function as
// well would replace the cause, such as the failure of another call inside it, with Cancelled.
absl::Status ClientStream::CancelForWrite(absl::Status why) {
  write_was_cancelled_ = true;
  return Conclude(std::move(why));
}

absl::Status ClientStream::Write(const Message& message, const WriteOptions& options) {
  OutgoingMessage outgoing;
  WEFT_RETURN_IF_ERROR(outgoing.Set(message, compress_ && options.may_compress));
  return home_.Run([&] {
    WEFT_RETURN_IF_ERROR(BeginWait());
    const support::Turn::Holder turn(write_turn_);
    WEFT_RETURN_IF_ERROR(turn.status);
    if (writes_closed_) return InvalidInput("a gRPC request was written after Close");
    WEFT_RETURN_IF_ERROR(ReopenIfRefused());
    Remember(outgoing.bytes());
    absl::Status status = Send(outgoing.bytes());
    if (status != EndedByServer()) return status;
    if (!IsRefused()) return WriteAfterEnd();
    // The message goes with the rest of those that are remembered. If this wait is cancelled, so is
    // the call, as with any other write.
    status = ReopenIfRefused();
    if (!status.ok()) return CancelForWrite(std::move(status));
    return outcome_ ? WriteAfterEnd() : absl::OkStatus();
  });
}

// Failing at once would stop a caller that has yet to read the last replies, or cancel the fiber
// that is reading them. So writes are dropped for as long as those replies may still be read.
absl::Status ClientStream::WriteAfterEnd() {
  constexpr int kDroppedAtOnce = 1024;
  constexpr absl::Duration kIdleReader = absl::Seconds(10);
  if (++dropped_writes_ == 1) idle_since_ = Now();
  const bool writes_much = dropped_writes_ > kDroppedAtOnce;
  const bool has_unread = !attempt_->message.done || reader_.has_input();
  // A failure is not kept from a caller that has all the replies, or that shows no sign of reading.
  const bool fails_now = (!has_unread || (writes_much && !has_read_)) && !ServersFailure().ok();
  const bool may_read = reads_stream_ && !outcome_ && attempt_->received() > 0;
  if (!may_read || fails_now || Now() >= idle_since_ + kIdleReader) {
    stopped_by_write_ = true;
    return EndedByServer();
  }
  // The pauses keep a caller that writes without end from spinning.
  return writes_much && dropped_writes_ % 64 == 0 ? Sleep(absl::Milliseconds(1)) : absl::OkStatus();
}

absl::Status ClientStream::ServersFailure() const {
  if (!attempt_->ended_by_peer()) return absl::OkStatus();
  return DecodeStatus(StatusFields()).value_or(absl::OkStatus());
}

const http::Headers& ClientStream::StatusFields() const {
  const http::internal::Message& reply = attempt_->message;
  const bool trailers_only = reply.trailers.empty() && attempt_->received() == 0;
  return trailers_only ? reply.headers : reply.trailers;
}

absl::Status ClientStream::CloseWrite() {
  return home_.Run([&] {
    const support::Turn::Holder turn(write_turn_);
    WEFT_RETURN_IF_ERROR(turn.status);
    writes_closed_ = true;
    attempt_->Finish({});
    return absl::OkStatus();
  });
}

absl::Status ClientStream::Conclude(absl::Status status) {
  attempt_->can_be_sent_again = false;
  attempt_->Reset(Http2Error::kCancel);
  if (!outcome_) outcome_ = std::move(status);
  reopening_changed_.NotifyAll();
  return *outcome_;
}

absl::Status ClientStream::StatusOfLoss(const absl::Status& why) const {
  // The server resets a call whose deadline has passed, and that may come just before the timer.
  if (Now() >= deadline_)
    return FromDependency(absl::DeadlineExceededError("the deadline has passed"));
  using enum absl::StatusCode;
  const Http2Error reset = attempt_->reset().value_or(Http2Error::kRefused);
  const absl::StatusCode code = reset == Http2Error::kRefused    ? kUnavailable
                                : reset == Http2Error::kCancel   ? kCancelled
                                : reset == Http2Error::kCalm     ? kResourceExhausted
                                : reset == Http2Error::kSecurity ? kPermissionDenied
                                                                 : kInternal;
  return WithErrno({code, why.message()}, ECONNRESET);
}

absl::Status ClientStream::StatusAtEnd() {
  const http::internal::Message& reply = attempt_->message;
  if (reply.refusal)
    return FromDependency(absl::ResourceExhaustedError(
        absl::StrCat("the server's metadata: ", reply.refusal->reason)));
  const http::Headers& fields = StatusFields();
  if (options_.reply != nullptr) options_.reply->trailing_metadata = DecodeMetadata(fields);
  if (std::optional<absl::Status> status = DecodeStatus(fields)) return *std::move(status);
  return FromDependency(absl::InternalError("the server ended the call without a status"));
}

absl::Status ClientStream::AwaitHead() {
  while (!attempt_->message.head_done) {
    const absl::Status status = WaitInAttempt([this] { return attempt_->AwaitInput(); });
    if (status.ok()) continue;
    if (!attempt_->ClosedWith(status)) return status;
    if (!IsRefused()) return Conclude(StatusOfLoss(status));
    WEFT_RETURN_IF_ERROR(ReopenIfRefused());
  }
  head_checked_ = true;
  const http::internal::Message& reply = attempt_->message;
  if (reply.refusal) return absl::OkStatus();
  const bool has_status = reply.headers.Get("grpc-status").has_value();
  if (!has_status && (reply.status != 200 || !IsGrpc(reply.headers)))
    return Conclude(FromDependency(StatusOfHttp(reply.status)));
  if (options_.reply != nullptr && !has_status)
    options_.reply->metadata = DecodeMetadata(reply.headers);
  return absl::OkStatus();
}

absl::StatusOr<bool> ClientStream::Next(Message* message) {
  if (!head_checked_ && !outcome_) WEFT_RETURN_IF_ERROR(AwaitHead());
  if (outcome_) return outcome_->ok() ? absl::StatusOr<bool>(false) : *outcome_;
  auto source = [this](std::span<char> buffer) -> absl::StatusOr<size_t> {
    const size_t size = attempt_->Take(buffer);
    if (size > 0 || attempt_->message.done) return size;
    absl::StatusOr<size_t> more = attempt_->Await(buffer, buffer.size());
    if (more.ok() || !attempt_->ClosedWith(more.status())) return more;
    return Conclude(StatusOfLoss(more.status()));
  };
  absl::StatusOr<bool> more = reader_.Read(source, attempt_->message.headers, message);
  if (attempt_->message.refusal) return Conclude(StatusAtEnd());
  if (options_.reply != nullptr) options_.reply->was_compressed = reader_.was_compressed();
  if (more.ok() ? *more : reader_.fault().ok()) return more;
  // A server that fails in the middle of a message has the better explanation.
  absl::Status status = more.ok() || reader_.truncated() ? StatusAtEnd() : absl::OkStatus();
  status.Update(FromDependency(reader_.fault()));
  WEFT_RETURN_IF_ERROR(Conclude(std::move(status)));
  return false;
}

absl::StatusOr<bool> ClientStream::Read(Message& message) {
  return home_.Run([&]() -> absl::StatusOr<bool> {
    read_failed_ = true;
    has_read_ = true;
    WEFT_RETURN_IF_ERROR(BeginWait());
    const support::Turn::Holder turn(read_turn_);
    WEFT_RETURN_IF_ERROR(turn.status);
    absl::StatusOr<bool> more = Next(&message);
    read_failed_ = !more.ok();
    if (dropped_writes_ > 0) idle_since_ = Now();
    return more;
  });
}

absl::Status ClientStream::ReadOnly(Message& reply) {
  WEFT_ASSIGN_OR_RETURN(const bool any, Next(&reply));
  if (!any) return FromDependency(absl::InternalError("the server sent no reply"));
  WEFT_ASSIGN_OR_RETURN(const bool more, Next(nullptr));
  return more ? FromDependency(absl::InternalError("the server sent more than one reply"))
              : absl::OkStatus();
}

// Replies that the caller has not read are dropped.
absl::Status ClientStream::AwaitStatus() {
  if (!head_checked_ && !outcome_) WEFT_RETURN_IF_ERROR(AwaitHead());
  bool dropped = reader_.has_input();
  // A status that is here already is given even if the deadline has passed.
  if (!outcome_ && !ServersFailure().ok()) return StatusAtEnd();
  for (std::string buffer; !outcome_ && !attempt_->message.done && !attempt_->message.refusal;) {
    WEFT_RETURN_IF_ERROR(BeginWait());
    buffer.resize(size_t{16} << 10);
    if (attempt_->Take(buffer) > 0) {
      dropped = true;
      continue;
    }
    const absl::Status status = attempt_->Await(buffer, 0).status();
    if (!status.ok()) return attempt_->ClosedWith(status) ? StatusOfLoss(status) : status;
  }
  WEFT_RETURN_IF_ERROR(outcome_ ? *outcome_ : StatusAtEnd());
  if (!dropped || !stopped_by_write_) return absl::OkStatus();
  return FromDependency(absl::FailedPreconditionError(
      "the server ended the call during a write, and some of its replies were never read"));
}

}  // namespace weft::grpc::internal
