// One HTTP/2 stream, at either end: what has come, what waits to go, and its flow control.
//
// Threads: its session's loop. One fiber may receive while another sends.
// Lifetime: while it is open, its session outlives it.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP2_STREAM_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP2_STREAM_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/coro/support/condition.h"
#include "weft/loop/instant.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/exchange/message.h"
#include "weft/queue/list.h"

namespace weft::http::internal {

class Http2Session;

// RFC 9113, section 7.
enum class Http2Error : uint8_t {
  kNone = 0,
  kProtocol = 1,
  kInternal = 2,
  kClosed = 5,
  kRefused = 7,
  kCancel = 8,
  kCalm = 11,
  kSecurity = 12
};

// Refuses a header for which an nghttp2 peer would end the whole connection. `more` is the size of
// its pseudo-headers.
absl::Status CheckHeadSize(const Headers& headers, size_t more = 0);

class Http2Stream : public ListNode<> {
 public:
  // What a peer must take in each period of patience.
  static constexpr size_t kTimedSlice = size_t{256} << 10;

  // Some of the body that has come, or 0. It never waits.
  size_t Take(std::span<char> buffer);
  // When Take gave 0 and the message is not done: waits for some of the body, or gives 0 at its end
  // or a refusal. `expected` is how much the caller will go on to ask for, if it knows. Cancelling
  // loses no bytes.
  absl::StatusOr<size_t> Await(std::span<char> buffer, uint64_t expected);
  // Waits for a head, or any other input. It fails if the stream is closed.
  absl::Status AwaitInput();
  // Drops what has come of the body, and what is still to come.
  void Discard();

  // Copies `bytes`, to be sent when the peer has room for them.
  void Queue(std::string_view bytes);
  // The same, but it waits if the peer is far behind, for `patience` at each 256 KiB. After an
  // error some of the bytes are lost, so the caller resets the stream.
  absl::Status Send(std::string_view bytes, absl::Duration patience);
  // Ends the outgoing half, after what is queued.
  void Finish(const Headers& trailers);
  // After that: waits until all is with the session, with the same `patience`.
  absl::Status AwaitFinished(absl::Duration patience);
  // Returns once the outgoing head is with the session.
  absl::Status AwaitHeadSent();
  // Closes it, unless it is closed.
  void Reset(Http2Error error);

  bool open() const { return session_ != nullptr; }
  size_t backlog() const { return output_.size() - output_taken_ + lent_.size(); }
  uint64_t received() const { return state_.received; }
  // Whether all of the incoming message is here, though it may not have been taken.
  bool ended_by_peer() const { return state_.ended_by_peer; }
  bool finishing() const { return state_.finishing; }
  bool finished() const { return state_.finished; }
  // Once it is closed: the code of either end's RST_STREAM, if there was one.
  std::optional<Http2Error> reset() const { return state_.reset; }
  // Once it is closed: whether the server is known not to have acted on the request.
  bool unprocessed() const {
    return !state_.answered && (!state_.head_sent || state_.reset == Http2Error::kRefused);
  }

  Message message;

 protected:
  Http2Stream() { message.http2 = true; }
  virtual ~Http2Stream();

  // For a closed stream to be used again.
  void Recycle();

 private:
  friend class Http2Session;

  struct State {
    int32_t id = 0;
    Instant began;
    size_t head_size = 0;  // Of the header block that is arriving.
    uint64_t received = 0;
    int32_t window = 0;
    // Since the window was last judged.
    Instant window_time;
    uint64_t window_mark = 0;
    std::span<char> room;  // What is left of a waiting reader's buffer.
    bool discards = false;
    bool answered = false;  // A header has come.
    bool ended_by_peer = false;
    bool head_sent = false;
    bool deferred = false;  // The session has found nothing to send, and must be told of more.
    bool finishing = false;
    bool finished = false;
    size_t wake_below = 0;  // The backlog that a sender waits for.
    std::optional<Http2Error> reset;
  };

  // These are called from nghttp2's callbacks, so they must not wait.
  virtual void OnHead() = 0;
  virtual void OnEnd() {}
  virtual void OnClose() {}
  // For the session.
  void AddField(std::string_view name, std::string_view value);
  void AddData(std::string_view bytes);
  void EndInput();
  void MoveOutput(size_t size, std::string& to);
  void Close(absl::Status why);

  void NoteTaken(size_t size);
  void Widen(uint64_t expected);
  void Resume();
  absl::Status Drain(size_t to, absl::Duration patience);

  Http2Session* session_ = nullptr;
  State state_;
  absl::Status closed_by_;  // OK if both halves had ended.
  std::string input_;
  size_t input_taken_ = 0;
  support::Condition readable_;
  std::string output_;
  size_t output_taken_ = 0;
  std::string_view lent_;  // By a waiting sender. It comes after `output_`.
  Headers trailers_;
  support::Condition writable_;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP2_STREAM_H_
