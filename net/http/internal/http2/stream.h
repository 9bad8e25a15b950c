// One HTTP/2 stream, at either end: what has come, and what waits to go.
//
// Threads: its connection's loop. One fiber may receive while another sends.
// Lifetime: while it is open, its connection outlives it.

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
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/exchange/message.h"
#include "weft/net/http/internal/http2/byte_queue.h"
#include "weft/net/http/internal/http2/engine.h"
#include "weft/net/http/internal/http2/error.h"
#include "weft/net/http/internal/http2/receive_window.h"
#include "weft/queue/list.h"

namespace weft::http::internal {

class Holdings;
class Http2Connection;

class Http2Stream : public ListNode<> {
 public:
  // A sender goes on at once while no more than this waits for the peer.
  static constexpr size_t kMaxQueued = size_t{32} << 10;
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
  // error some of the bytes are lost, so the caller resets the stream. They count against a
  // server's memory budget while it waits, unless the caller has `claimed` them.
  absl::Status Send(std::string_view bytes, absl::Duration patience, bool claimed = false);
  // Ends the outgoing half, after what is queued.
  void Finish(const Headers& trailers);
  // After that: waits until all is with the connection, with the same `patience`.
  absl::Status AwaitFinished(absl::Duration patience);
  // Returns once the outgoing head is with the connection.
  absl::Status AwaitHeadSent();
  // Closes it, unless it is closed.
  void Reset(Http2Error error);

  // About once a second: gives back the growth of the window that the peer is too slow to use. The
  // peer keeps its credit, and what it then sends counts as ordinary input.
  void ShrinkUnusedWindow();

  // Whether `status`, from a wait, tells of the stream's closing and not of the caller's
  // cancellation.
  bool ClosedWith(const absl::Status& status) const;
  bool open() const { return connection_ != nullptr; }
  size_t backlog() const { return output_.size() + lent_.size(); }
  uint64_t received() const { return state_.received; }
  // The unread input that the window's growth, which is already counted in the budget, does not
  // cover.
  size_t unread_beyond_growth() const;
  // Whether a header block has begun to come.
  bool answered() const { return state_.answered; }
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

  // For a server's closed stream that is no longer in use: frees what it holds of its request.
  void ForgetRequest();
  // After that, for it to be used again.
  void Recycle();

 private:
  friend class Http2Connection;

  struct State {
    int32_t id = 0;
    uint64_t received = 0;
    ReceiveWindow window;
    std::span<char> room;   // What is left of a waiting reader's buffer.
    size_t wake_below = 0;  // The backlog that a sender waits for.
    // What the connection's holdings have been told.
    size_t counted_heads = 0;
    size_t counted_input = 0;
    size_t counted_output = 0;
    std::optional<Http2Error> reset;
    bool has_large_head = false;
    bool discards = false;
    bool answered = false;
    bool ended_by_peer = false;
    bool head_sent = false;
    bool deferred = false;  // The engine has found nothing to send, and must be told of more.
    bool finishing = false;
    bool finished = false;
  };

  // These are called from nghttp2's callbacks, so they must not wait.
  // A header block has come that is not the trailers. This sets `head_done`, unless it is interim.
  virtual void OnHead(bool ends_stream) = 0;
  virtual void OnEnd() {}
  virtual void OnClose() {}
  // Whether this end has begun any work for the stream.
  virtual bool WasStarted() const { return true; }

  // For the connection.
  void AddData(std::string_view bytes);
  void EndInput();
  Http2Engine::BodyPiece NextPiece(size_t room);
  void MovePiece(size_t size, std::string& to);
  void OnSent(bool ends_stream);
  void Close(absl::Status why);

  // Flow control.
  void Consume(size_t size);
  void GiveCredit();
  void GrowWindow(uint64_t expected);
  void ShrinkWindowTo(size_t size);
  // Counts a large header block or, if the connection holds too much already, refuses the request.
  void CountHead(size_t size);
  void CountInput();
  void CountOutput();

  void NoteTaken(size_t size);
  void ResumeBody();
  // Lends `bytes` until little is left of them, and returns that rest.
  absl::StatusOr<std::string_view> Lend(std::string_view bytes, absl::Duration patience,
                                        bool claimed);
  absl::Status Drain(size_t to, absl::Duration patience);

  Http2Connection* connection_ = nullptr;
  // A server's. Unread input still counts once the stream has closed.
  Holdings* holdings_ = nullptr;
  State state_;
  absl::Status closed_by_;  // OK if both halves had ended.
  support::Condition readable_;
  support::Condition writable_;
  std::string_view lent_;  // By a waiting sender. It comes after `output_`.
  Headers trailers_;
  ByteQueue output_;
  ByteQueue input_;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP2_STREAM_H_
