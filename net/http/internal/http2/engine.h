// nghttp2, which makes and parses one connection's frames in memory. This class hides its C
// interface, and the ways in which its versions differ. It has no policy, and does no I/O.
//
// Threads: one at a time.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP2_ENGINE_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP2_ENGINE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/http2/block_cache.h"
#include "weft/net/http/internal/http2/error.h"
#include "weft/net/http/internal/http2/settings.h"

struct nghttp2_session;

namespace weft::http::internal {

class Http2Stream;

// Refuses a header for which an nghttp2 peer would end the whole connection. `more` is the size of
// its pseudo-headers.
absl::Status CheckHeadSize(const Headers& headers, size_t more = 0);

class Http2Engine {
 public:
  // What the next DATA frame of a stream can hold.
  struct BodyPiece {
    size_t size = 0;
    const Headers* trailers = nullptr;  // Set if the body ends with this piece.
  };

  // Is called during Receive and Produce, so it must not wait. It may throw std::bad_alloc.
  class Listener {
   public:
    // Any frame has begun to arrive, other than DATA with a payload.
    virtual void OnFrame() = 0;
    // A request's header block has begun. Returns its stream, or null to refuse it.
    virtual Http2Stream* OnNewStream(int32_t id) = 0;
    virtual void OnHeadBegin(Http2Stream& stream) = 0;
    // Returns false to skip the rest of the block.
    virtual bool OnField(std::string_view name, std::string_view value) = 0;
    virtual void OnHeadEnd(Http2Stream& stream, bool ends_stream) = 0;
    virtual void OnData(Http2Stream& stream, std::string_view bytes) = 0;
    virtual void OnDataEnd(Http2Stream& stream, size_t size, size_t padding, bool ends_stream) = 0;
    virtual void OnReset(Http2Stream& stream, Http2Error error) = 0;
    virtual void OnStreamClosed(Http2Stream& stream, Http2Error error) = 0;
    virtual void OnSettings() = 0;
    virtual void OnPingAnswer(uint8_t mark) = 0;
    // `took_any` says whether the peer has taken on any stream of this end's.
    virtual void OnGoAway(Http2Error error, std::string_view detail, bool took_any) = 0;

    // With a size of 0 and no trailers, the stream is not asked again until ResumeBody.
    virtual BodyPiece NextPiece(Http2Stream& stream, size_t room) = 0;
    virtual void MovePiece(Http2Stream& stream, size_t size, std::string& to) = 0;
    // HEADERS or DATA have been made. `stream` is given only for a frame that opens or ends it.
    virtual void OnSent(Http2Stream* stream, size_t size, bool ends_stream) = 0;
    virtual void OnGoAwaySent(Http2Error error, std::string_view detail) = 0;

   protected:
    ~Listener() = default;
  };

  // A peer's breach of the protocol, after which nothing more can be parsed.
  struct Fault {
    Http2Error error;
    std::string_view why;
  };

  // It appends the connection's preface to `output`, and Produce appends the frames. All three
  // arguments outlive it.
  Http2Engine(const Http2Settings& settings, Listener& listener, std::string& output);
  Http2Engine(const Http2Engine&) = delete;
  ~Http2Engine();

  std::optional<Fault> Receive(std::string_view bytes);
  // Makes a batch of under 256 KiB, headers aside, and returns whether there may be more.
  bool Produce();

  // These queue frames for Produce. `first` are the pseudo-headers, and any other fields that need
  // no check. Their names are string literals in lower case, or empty to be skipped. Unless the
  // head is the `last`, a body follows. SendRequest returns the new stream's id, or 0.
  int32_t SendRequest(Http2Stream& stream, absl::Span<const Header> first, const Headers& headers,
                      bool last);
  void SendReply(int32_t id, absl::Span<const Header> first, const Headers& headers, bool last);
  void SendInterim(int32_t id, int status, const Headers& headers);
  void ResumeBody(int32_t id);
  void SendCredit(int32_t id, size_t size);
  // The listener hears no more of that stream.
  void SendReset(int32_t id, Http2Error error);
  void SendPing(uint8_t mark);
  // The first announces a GOAWAY and refuses nothing. The second refuses the streams yet to come.
  void SendDrainNotice();
  void SendGoAway(Http2Error error, std::string_view detail);
  // A GOAWAY after which nothing is sent or received.
  void Terminate(Http2Error error);
  void Forget(int32_t id);

  // How much the peer may still send on the stream.
  size_t CreditOf(int32_t id) const;
  uint32_t peer_max_streams() const;
  std::optional<uint32_t> peer_max_header_size() const;
  size_t queued_frames() const;
  bool may_request() const;
  bool has_frames() const;
  // Whether a GOAWAY has passed, no stream is left, and all frames have been made.
  bool is_over() const;
  // Once this is true, the connection is of no more use.
  bool out_of_memory() const { return out_of_memory_; }

  // Between these calls it is used only on the caller's loop, and shares that loop's spare memory.
  void EnterLoop();
  void LeaveLoop() { memory_.cache = nullptr; }

 private:
  struct Callbacks;

  void Check(int result);
  void SendPreface();

  const Http2Settings& settings_;
  Listener& listener_;
  std::string& output_;
  SessionMemory memory_;
  nghttp2_session* session_ = nullptr;
  // The stream that was last looked up. A frame brings several callbacks for the same one.
  int32_t found_id_ = 0;
  Http2Stream* found_ = nullptr;
  Http2Stream* sending_ = nullptr;  // Whose DATA frame is being made.
  int32_t last_reset_ = 0;          // The highest stream that this end has reset.
  std::optional<Fault> fault_;
  bool out_of_memory_ = false;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP2_ENGINE_H_
