#include "weft/net/http/internal/http2/stream.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "weft/coro/cancel.h"
#include "weft/coro/status.h"
#include "weft/net/http/internal/http2/connection.h"
#include "weft/queue/require.h"

namespace weft::http::internal {

Http2Stream::~Http2Stream() {
  WEFT_REQUIRE(!open(), "an HTTP/2 stream is closed before it is destroyed");
}

void Http2Stream::ForgetRequest() {
  if (!state_.discards) Discard();
  if (!state_.has_large_head) return;
  holdings_->ChangeInput(std::exchange(state_.counted_heads, 0), 0);
  // Assigning would keep the strings' memory.
  Message forgotten;
  std::swap(message, forgotten);
  message.http2 = true;
}

void Http2Stream::Recycle() {
  message.Clear();
  message.refusal.reset();
  message.status = 0;
  trailers_.Clear();
  state_ = {};
}

size_t Http2Stream::unread_beyond_growth() const {
  return input_.size() - std::min(input_.size(), state_.window.growth());
}

void Http2Stream::CountHead(size_t size) {
  state_.has_large_head = true;
  if (!message.refusal && holdings_->HasTooMuchInput()) message.refusal = {503, kOverloaded};
  if (message.refusal) return;
  holdings_->ChangeInput(0, size);
  state_.counted_heads += size;
}

void Http2Stream::CountInput() {
  const size_t size = unread_beyond_growth();
  if (holdings_ == nullptr || size == state_.counted_input) return;
  holdings_->ChangeInput(std::exchange(state_.counted_input, size), size);
}

void Http2Stream::CountOutput() {
  const size_t size = output_.size();
  if (holdings_ == nullptr || size == state_.counted_output) return;
  holdings_->ChangeOutput(std::exchange(state_.counted_output, size), size);
}

void Http2Stream::Consume(size_t size) {
  if (!open() || state_.ended_by_peer || state_.discards) return;
  if (state_.window.Consume(size)) GiveCredit();
}

void Http2Stream::GiveCredit() {
  Http2Engine& engine = connection_->engine_;
  // What the peer has sent or may send cannot be taken back, so a window shrinks only as it is
  // read.
  const size_t committed = input_.size() + engine.CreditOf(state_.id);
  const bool reader_lags = input_.size() > state_.window.size() / 4;
  if (reader_lags && connection_->holdings_.windows_are_scarce()) ShrinkWindowTo(committed);
  if (committed >= state_.window.size()) return;
  engine.SendCredit(state_.id, state_.window.size() - committed);
  connection_->outbox_.Wake();
}

// A window grows only for a reader that has taken everything, so a stalled stream holds little.
void Http2Stream::GrowWindow(uint64_t expected) {
  const uint64_t left = message.content_length.value_or(UINT64_MAX) - state_.received;
  const size_t wanted = state_.window.GrowthWanted(state_.received, expected, left);
  if (wanted == 0) return;
  const size_t more = connection_->holdings_.GrowWindows(wanted);
  state_.window.Grow(more);
  if (more == 0) return;
  GiveCredit();
  connection_->OnWindowGrown();
}

void Http2Stream::ShrinkUnusedWindow() {
  ReceiveWindow& window = state_.window;
  ShrinkWindowTo(std::max(window.SizeInUse(state_.received), window.first_size() + input_.size()));
}

void Http2Stream::ShrinkWindowTo(size_t size) {
  if (state_.window.growth() == 0) return;
  connection_->holdings_.ShrinkWindows(state_.window.ShrinkTo(size));
  CountInput();
}

void Http2Stream::AddData(std::string_view bytes) {
  state_.received += bytes.size();
  if (state_.discards) return;
  if (!state_.room.empty()) {
    const size_t size = bytes.copy(state_.room.data(), state_.room.size());
    state_.room = state_.room.subspan(size);
    bytes.remove_prefix(size);
  }
  input_.Append(bytes);
  CountInput();
  readable_.NotifyAll();
}

void Http2Stream::EndInput() {
  state_.ended_by_peer = true;
  message.done = state_.received == 0;
  ShrinkWindowTo(state_.window.first_size() + input_.size());
  readable_.NotifyAll();
  OnEnd();
}

void Http2Stream::NoteTaken(size_t size) {
  message.done = state_.ended_by_peer && input_.empty();
  if (message.done) ShrinkWindowTo(0);
  CountInput();
  if (size > 0) Consume(size);
}

size_t Http2Stream::Take(std::span<char> buffer) {
  char* to = buffer.data();
  const size_t size = input_.Take(
      buffer.size(), [&to](std::string_view piece) { to = std::ranges::copy(piece, to).out; });
  NoteTaken(size);
  return size;
}

absl::StatusOr<size_t> Http2Stream::Await(std::span<char> buffer, uint64_t expected) {
  if (open() && !state_.discards) GrowWindow(expected);
  state_.room = buffer;
  absl::Status status;
  while (status.ok() && state_.room.size() == buffer.size() && !state_.ended_by_peer &&
         !state_.discards)
    status = AwaitInput();
  const size_t size = buffer.size() - std::exchange(state_.room, {}).size();
  NoteTaken(size);
  if (size == 0 && !status.ok()) return status;
  return size;
}

bool Http2Stream::ClosedWith(const absl::Status& status) const {
  return !open() && (!IsCancellation(status) || status == closed_by_);
}

absl::Status Http2Stream::AwaitInput() {
  if (open()) return readable_.Wait("an HTTP/2 stream's input");
  if (!closed_by_.ok()) return closed_by_;
  return FromDependency(absl::DataLossError("the HTTP/2 stream ended without a message"));
}

void Http2Stream::Discard() {
  state_.discards = true;
  input_.Clear();
  ShrinkWindowTo(0);
  CountInput();
  readable_.NotifyAll();
}

void Http2Stream::ResumeBody() {
  if (!std::exchange(state_.deferred, false)) return;
  connection_->engine_.ResumeBody(state_.id);
  connection_->outbox_.Wake();
}

void Http2Stream::Queue(std::string_view bytes) {
  if (bytes.empty() || !open()) return;
  output_.Append(bytes);
  CountOutput();
  ResumeBody();
}

absl::Status Http2Stream::Drain(size_t to, absl::Duration patience) {
  while (open() && backlog() > to) {
    const Timeout timeout(patience);
    state_.wake_below = std::max(to, backlog() - std::min(backlog(), kTimedSlice));
    while (open() && backlog() > state_.wake_below)
      WEFT_RETURN_IF_ERROR(writable_.Wait("room on an HTTP/2 stream"));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string_view> Http2Stream::Lend(std::string_view bytes, absl::Duration patience,
                                                   bool claimed) {
  const Holdings::Loan loan{bytes.size(), claimed};
  if (holdings_ != nullptr) holdings_->Add(loan);
  const absl::Cleanup take_back = [this, loan] {
    lent_ = {};
    if (holdings_ != nullptr) holdings_->Remove(loan);
  };
  lent_ = bytes;
  ResumeBody();
  // Half, so that a run of small writes does not wait at each.
  WEFT_RETURN_IF_ERROR(Drain(kMaxQueued / 2, patience));
  return lent_;
}

absl::Status Http2Stream::Send(std::string_view bytes, absl::Duration patience, bool claimed) {
  if (open() && backlog() + bytes.size() > kMaxQueued) {
    WEFT_ASSIGN_OR_RETURN(bytes, Lend(bytes, patience, claimed));
  }
  if (!open()) {
    const bool was_clean = closed_by_.ok() || state_.reset == Http2Error::kNone;
    return was_clean ? ErrnoStatus(EPIPE, "HTTP/2 write") : closed_by_;
  }
  Queue(bytes);
  return absl::OkStatus();
}

Http2Engine::BodyPiece Http2Stream::NextPiece(size_t room) {
  const size_t size = std::min(room, backlog());
  if (size == backlog() && state_.finishing) return {size, &trailers_};
  state_.deferred = size == 0;
  return {size};
}

void Http2Stream::MovePiece(size_t size, std::string& to) {
  size -= output_.Take(size, [&to](std::string_view piece) { to.append(piece); });
  CountOutput();
  if (size > 0) {
    to.append(lent_.substr(0, size));
    lent_.remove_prefix(size);
  }
  if (backlog() <= state_.wake_below) writable_.NotifyAll();
}

void Http2Stream::OnSent(bool ends_stream) {
  state_.head_sent = true;
  state_.finished = ends_stream;
  writable_.NotifyAll();
}

void Http2Stream::Finish(const Headers& trailers) {
  if (!open() || state_.finishing) return;
  for (const auto [name, value] : trailers) trailers_.Add(name, value);
  state_.finishing = true;
  ResumeBody();
}

absl::Status Http2Stream::AwaitFinished(absl::Duration patience) {
  if (backlog() > kTimedSlice) WEFT_RETURN_IF_ERROR(Drain(kTimedSlice, patience));
  if (state_.finished) return absl::OkStatus();
  const Timeout timeout(patience);
  state_.wake_below = 0;
  while (!state_.finished)
    WEFT_RETURN_IF_ERROR(open() ? writable_.Wait("an HTTP/2 stream's end") : closed_by_);
  return absl::OkStatus();
}

absl::Status Http2Stream::AwaitHeadSent() {
  while (!state_.head_sent)
    WEFT_RETURN_IF_ERROR(open() ? writable_.Wait("an HTTP/2 stream's start") : closed_by_);
  return absl::OkStatus();
}

void Http2Stream::Reset(Http2Error error) {
  if (open()) connection_->Reset(*this, error, ResetByThisEnd());
}

void Http2Stream::Close(absl::Status why) {
  ListNode<>::Unlink();
  ShrinkWindowTo(0);
  connection_ = nullptr;
  closed_by_ = std::move(why);
  output_.Clear();
  CountOutput();
  readable_.NotifyAll();
  writable_.NotifyAll();
  OnClose();
}

}  // namespace weft::http::internal
