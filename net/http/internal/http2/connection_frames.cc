// The half of Http2Connection that passes frames between its engine and its streams.

#include <new>
#include <utility>

#include "absl/strings/str_cat.h"
#include "weft/coro/status.h"
#include "weft/net/http/internal/http2/connection.h"

namespace weft::http::internal {
namespace {

// Marks the PING that follows the notice of a drain.
constexpr uint8_t kDrainMark = 1;
constexpr size_t kSmallHead = 2048;

absl::Status GoAwayFault(std::string_view who, Http2Error error, std::string_view detail) {
  return ProtocolFault(absl::StrCat(who, " ended the connection with ", NameOf(error),
                                    detail.empty() ? "" : ": ",
                                    EscapeForLog(detail.substr(0, 200))));
}

}  // namespace

void Http2Connection::SendRequest(Http2Stream& stream, absl::Span<const Header> first,
                                  const Headers& headers, bool last) {
  if (state_ != State::kOpen) {
    stream.state_.reset = Http2Error::kRefused;
    return stream.Close(StreamReset(Http2Error::kRefused));
  }
  const int32_t id = engine_.SendRequest(stream, first, headers, last);
  if (id == 0) throw std::bad_alloc();
  const Instant now = running_->loop.Now();
  Attach(stream, id, now);
  stream.state_.finishing = last;
  keep_alive_.OnRequest(now);
  outbox_.Wake();
  if (stream_count_ == 1) SetTimer();
  if (!engine_.may_request()) Drain();  // The streams' ids are used up.
}

void Http2Connection::SendReply(Http2Stream& stream, absl::Span<const Header> first,
                                const Headers& headers, bool last) {
  if (!stream.open()) return;
  stream.state_.finishing = last;
  engine_.SendReply(stream.state_.id, first, headers, last);
  outbox_.Wake();
}

void Http2Connection::SendInterim(Http2Stream& stream, int status, const Headers& headers) {
  if (!stream.open()) return;
  engine_.SendInterim(stream.state_.id, status, headers);
  outbox_.Wake();
}

void Http2Connection::Attach(Http2Stream& stream, int32_t id, Instant now) {
  stream.connection_ = this;
  // A client's stream may outlive its connection, and has no budget to count against.
  stream.holdings_ = settings_.server ? &holdings_ : nullptr;
  stream.state_.id = id;
  stream.state_.window = ReceiveWindow(settings_.window, now);
  streams_.PushBack(stream);
  ++stream_count_;
  Hold();
}

void Http2Connection::Detach(Http2Stream& stream, absl::Status why) {
  if (receiving_ == &stream) EndHead();
  --stream_count_;
  stream.Close(std::move(why));
  Release();
}

void Http2Connection::DetachAll(const absl::Status& why) {
  while (Http2Stream* const stream = streams_.front()) {
    engine_.Forget(stream->state_.id);
    Detach(*stream, why);
  }
}

void Http2Connection::Reset(Http2Stream& stream, Http2Error error, absl::Status why) {
  engine_.SendReset(stream.state_.id, error);
  outbox_.Wake();
  stream.state_.reset = error;
  // If a call is given up on a silent server that cannot be sent a PING, later calls should not
  // wait for that server too.
  if (!settings_.server && running_ != nullptr && keep_alive_.CannotTest(running_->loop.Now()))
    Drain();
  Detach(stream, std::move(why));
}

void Http2Connection::ResetMalformed(Http2Stream& stream, std::string_view why) {
  absl::Status fault = MalformedMessage(why);
  OnPeerFault(fault);
  Reset(stream, Http2Error::kProtocol, std::move(fault));
}

Http2Stream* Http2Connection::OnNewStream(int32_t id) {
  if (state_ >= State::kClosing || stream_count_ >= settings_.max_streams) return nullptr;
  Http2Stream* const stream = NewStream();
  if (stream != nullptr) Attach(*stream, id, last_receipt_);
  return stream;
}

void Http2Connection::OnHeadBegin(Http2Stream& stream) {
  receiving_ = &stream;
  head_began_ = last_receipt_;
  head_reader_.Begin(stream.message);
  stream.state_.answered = true;
}

bool Http2Connection::OnField(std::string_view name, std::string_view value) {
  if (receiving_ == nullptr) return false;
  head_reader_.Add(name, value);
  return true;
}

void Http2Connection::EndHead() { receiving_ = nullptr; }

void Http2Connection::OnHeadEnd(Http2Stream& stream, bool ends_stream) {
  EndHead();
  keep_alive_.OnMessage();
  if (!head_reader_.End(ends_stream)) return ResetMalformed(stream, head_reader_.fault());
  abuse_guard_.OnUsefulFrame();
  // HPACK lets a few bytes stand for a large header, so such headers count as input.
  if (settings_.server && head_reader_.size() > kSmallHead) stream.CountHead(head_reader_.size());
  if (const std::optional<Refusal>& refusal = stream.message.refusal) {
    if (refusal->status == 400 || refusal->status == 503)
      OnPeerFault(ProtocolFault(refusal->reason));
    stream.Discard();
  }
  if (!stream.message.head_done) {
    if (!settings_.server) OnRequestTaken();
    stream.OnHead(ends_stream);
    stream.readable_.NotifyAll();
  }
  if (ends_stream && stream.open()) EndMessage(stream);
}

void Http2Connection::OnData(Http2Stream& stream, std::string_view bytes) {
  keep_alive_.OnMessage();
  const Message& message = stream.message;
  if (!message.head_done) return ResetMalformed(stream, "the body came before the head");
  if (message.content_length && stream.received() + bytes.size() > *message.content_length)
    return ResetMalformed(stream, "the body is longer than its content-length");
  stream.AddData(bytes);
}

void Http2Connection::OnDataEnd(Http2Stream& stream, size_t size, size_t padding,
                                bool ends_stream) {
  if (!ends_stream) {
    if (padding > 0) stream.Consume(padding);
    return;
  }
  if (!stream.message.head_done) return ResetMalformed(stream, "the stream ended with no head");
  if (size == 0) abuse_guard_.OnUsefulFrame();  // No other DATA frame was counted.
  EndMessage(stream);
}

void Http2Connection::EndMessage(Http2Stream& stream) {
  if (stream.received() < stream.message.content_length.value_or(0))
    return ResetMalformed(stream, "the body is shorter than its content-length");
  stream.EndInput();
}

void Http2Connection::OnReset(Http2Stream& stream, Http2Error error) {
  stream.state_.reset = error;
  abuse_guard_.OnReset(stream.WasStarted());
}

void Http2Connection::OnStreamClosed(Http2Stream& stream, Http2Error error) {
  // A stream that neither the peer nor this class has reset was reset by nghttp2, for a bad frame.
  if (error != Http2Error::kNone && !stream.state_.reset) {
    stream.state_.reset = error;
    if (settings_.server) OnPeerFault(StreamReset(error));
  }
  const bool whole = stream.ended_by_peer() && stream.finished();
  Detach(stream, whole ? absl::OkStatus() : StreamReset(error));
}

void Http2Connection::OnSettings() {
  peer_max_header_size_ = engine_.peer_max_header_size();
  if (state_ != State::kGreeting) return OnChange();
  idle_since_ = last_receipt_;
  MoveTo(State::kOpen);
}

void Http2Connection::OnPingAnswer(uint8_t mark) {
  if (mark == kDrainMark && state_ == State::kDraining) StopAccepting();
}

void Http2Connection::OnGoAway(Http2Error error, std::string_view detail, bool took_any) {
  if (error != Http2Error::kNone) reason_.Update(GoAwayFault("the peer", error, detail));
  if (settings_.server) return;
  if (took_any) OnRequestTaken();
  MoveTo(State::kClosing);
}

Http2Engine::BodyPiece Http2Connection::NextPiece(Http2Stream& stream, size_t room) {
  return stream.NextPiece(room);
}

void Http2Connection::MovePiece(Http2Stream& stream, size_t size, std::string& to) {
  stream.MovePiece(size, to);
}

void Http2Connection::OnSent(Http2Stream* stream, size_t size, bool ends_stream) {
  abuse_guard_.OnSent(size);
  if (stream != nullptr) stream->OnSent(ends_stream);
}

void Http2Connection::OnGoAwaySent(Http2Error error, std::string_view detail) {
  // The PING is queued only now, since nghttp2 would send it ahead of the GOAWAY.
  if (error == Http2Error::kNone && state_ == State::kDraining) engine_.SendPing(kDrainMark);
  const bool stops_flood = error == Http2Error::kCalm && state_ == State::kClosing;
  if (error == Http2Error::kNone || stops_flood || state_ >= State::kEnding) return;
  // nghttp2 has found a fault by itself.
  const absl::Status fault = GoAwayFault("this end", error, detail);
  OnPeerFault(fault);
  reason_.Update(fault);
  MoveTo(State::kClosing);
}

}  // namespace weft::http::internal
