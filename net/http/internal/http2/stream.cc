#include "weft/net/http/internal/http2/stream.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/idle.h"
#include "weft/coro/status.h"
#include "weft/net/http/internal/exchange/characters.h"
#include "weft/net/http/internal/http2/connection.h"
#include "weft/queue/require.h"

namespace weft::http::internal {
namespace {

// A sender goes on at once while no more than this waits for the peer.
constexpr size_t kMaxQueued = size_t{32} << 10;
// A buffer up to this size is kept, as it is likelier to be in the cache than a borrowed one.
constexpr size_t kSmallBuffer = 256;
// A peer that takes longer than this to fill half of a window is not held back by it.
constexpr absl::Duration kLongestRoundTrip = absl::Milliseconds(500);

// Appends to a buffer whose first `taken` bytes are done with.
void Enqueue(std::string& buffer, size_t& taken, std::string_view bytes) {
  if (taken > buffer.size() / 2) buffer.erase(0, std::exchange(taken, 0));
  (bytes.size() > kSmallBuffer ? BorrowBuffer(buffer) : buffer).append(bytes);
}

void Empty(std::string& buffer, size_t& taken) {
  buffer.capacity() > kSmallBuffer ? ReturnBuffer(buffer) : buffer.clear();
  taken = 0;
}

}  // namespace

absl::Status CheckHeadSize(const Headers& headers, size_t more) {
  constexpr size_t kMaxField = 65'000;
  const size_t size = headers.text().size() + more;
  auto too_long = [](Header field) { return field.name.size() + field.value.size() > kMaxField; };
  if (size <= kMaxField ||
      (size <= 2 * kMaxField && more <= kMaxField && std::ranges::none_of(headers, too_long)))
    return absl::OkStatus();
  return WithErrno(absl::ResourceExhaustedError(
                       "HTTP/2 cannot send a header over 130,000 bytes, or a field over half that"),
                   EMSGSIZE);
}

Http2Stream::~Http2Stream() {
  WEFT_REQUIRE(!open(), "an HTTP/2 stream is closed before it is destroyed");
  Empty(input_, input_taken_);
}

void Http2Stream::Recycle() {
  Empty(input_, input_taken_);
  message.Clear();
  message.refusal.reset();
  message.status = 0;
  trailers_.Clear();
  state_ = {};
}

void Http2Stream::AddField(std::string_view name, std::string_view value) {
  value = Trimmed(value);
  if (message.head_done) return message.trailers.Add(name, value);
  if (!name.starts_with(':')) {
    // nghttp2 has checked it, and holds the body to it.
    if (uint64_t length = 0; name == "content-length" && absl::SimpleAtoi(value, &length))
      message.content_length = message.declared_length = length;
    return message.headers.Add(name, value);
  }
  if (name == ":path") message.target = value;
  if (name == ":method") message.method = value;
  if (name == ":authority") message.headers.Add("host", value);
  if (name == ":status" && !absl::SimpleAtoi(value, &message.status)) message.status = 0;
}

void Http2Stream::AddData(std::string_view bytes) {
  state_.received += bytes.size();
  if (state_.discards) return;
  if (!state_.room.empty()) {
    const size_t size = bytes.copy(state_.room.data(), state_.room.size());
    state_.room = state_.room.subspan(size);
    bytes.remove_prefix(size);
  }
  if (!bytes.empty()) Enqueue(input_, input_taken_, bytes);
  readable_.NotifyAll();
}

void Http2Stream::EndInput() {
  state_.ended_by_peer = true;
  message.done = state_.received == 0;
  readable_.NotifyAll();
}

void Http2Stream::NoteTaken(size_t size) {
  if (input_taken_ == input_.size()) Empty(input_, input_taken_);
  message.done = state_.ended_by_peer && input_.empty();
  if (size > 0 && open() && !state_.ended_by_peer) session_->Credit(*this, size);
}

size_t Http2Stream::Take(std::span<char> buffer) {
  const size_t size = input_.copy(buffer.data(), buffer.size(), input_taken_);
  input_taken_ += size;
  NoteTaken(size);
  return size;
}

// A window grows only for a reader that has taken everything, so a stalled stream holds little.
void Http2Stream::Widen(uint64_t expected) {
  const uint64_t window = state_.window;
  // nghttp2 gives credit back in halves, so twice as much keeps the peer sending.
  uint64_t wanted = expected > window ? 2 * std::min<uint64_t>(expected, INT32_MAX) : window;
  if (state_.received - state_.window_mark >= window / 2) {
    const Instant now = Now();
    if (now - std::exchange(state_.window_time, now) < kLongestRoundTrip)
      wanted = std::max(wanted, 8 * window);
    state_.window_mark = state_.received;
  }
  if (wanted > window) session_->Widen(*this, wanted);
}

absl::StatusOr<size_t> Http2Stream::Await(std::span<char> buffer, uint64_t expected) {
  if (open()) Widen(expected);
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

absl::Status Http2Stream::AwaitInput() {
  if (open()) return readable_.Wait("an HTTP/2 stream's input");
  return closed_by_.ok()
             ? FromDependency(absl::DataLossError("the HTTP/2 stream ended without a message"))
             : closed_by_;
}

void Http2Stream::Discard() {
  state_.discards = true;
  Empty(input_, input_taken_);
  readable_.NotifyAll();
}

void Http2Stream::Resume() {
  if (std::exchange(state_.deferred, false)) session_->Resume(*this);
}

void Http2Stream::Queue(std::string_view bytes) {
  if (bytes.empty() || !open()) return;
  Enqueue(output_, output_taken_, bytes);
  Resume();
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

absl::Status Http2Stream::Send(std::string_view bytes, absl::Duration patience) {
  if (open() && backlog() + bytes.size() > kMaxQueued) {
    const absl::Cleanup take_back = [this] { lent_ = {}; };
    lent_ = bytes;
    Resume();
    // Half, so that a run of small writes does not wait at each.
    WEFT_RETURN_IF_ERROR(Drain(kMaxQueued / 2, patience));
    bytes = lent_;
  }
  if (!open())
    return closed_by_.ok() || state_.reset == Http2Error::kNone ? ErrnoStatus(EPIPE, "HTTP/2 write")
                                                                : closed_by_;
  Queue(bytes);
  return absl::OkStatus();
}

void Http2Stream::MoveOutput(size_t size, std::string& to) {
  const size_t queued = std::min(size, output_.size() - output_taken_);
  to.append(output_, output_taken_, queued);
  output_taken_ += queued;
  if (output_taken_ == output_.size()) Empty(output_, output_taken_);
  to.append(lent_.substr(0, size - queued));
  lent_.remove_prefix(size - queued);
  if (backlog() <= state_.wake_below) writable_.NotifyAll();
}

void Http2Stream::Finish(const Headers& trailers) {
  if (!open() || state_.finishing) return;
  for (const auto [name, value] : trailers) trailers_.Add(name, value);
  state_.finishing = true;
  Resume();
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
  if (open()) session_->Reset(*this, error);
}

void Http2Stream::Close(absl::Status why) {
  ListNode<>::Unlink();
  session_ = nullptr;
  closed_by_ = std::move(why);
  Empty(output_, output_taken_);
  readable_.NotifyAll();
  writable_.NotifyAll();
  OnClose();
}

}  // namespace weft::http::internal
