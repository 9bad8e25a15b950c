#include "weft/net/http/internal/http2/engine.h"

#include <nghttp2/nghttp2.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <new>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/idle.h"
#include "weft/coro/status.h"
#include "weft/net/http/internal/exchange/characters.h"
#include "weft/net/http/internal/http2/head_reader.h"

namespace weft::http::internal {
namespace {

constexpr int32_t kConnectionWindow = 1 << 30;
constexpr size_t kMaxBatch = size_t{192} << 10;
constexpr size_t kFrameHeadSize = 9;

std::string_view TextOf(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}
uint8_t* BytesOf(std::string_view text) {
  return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
}
Http2Error ErrorOf(uint32_t code) {
  return static_cast<Http2Error>(std::min<uint32_t>(code, UINT8_MAX));
}
bool EndsStream(const nghttp2_frame& frame) {
  return (frame.hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
}

// The fields of an outgoing header block. nghttp2 copies them, and puts the names in lower case.
class FieldList {
 public:
  FieldList(absl::Span<const Header> first, const Headers& rest) {
    for (const Header& field : first) {
      if (!field.name.empty()) Add(field.name, field.value, NGHTTP2_NV_FLAG_NO_COPY_NAME);
    }
    for (const auto [name, value] : rest) {
      // Host has become :authority.
      if (!IsConnectionSpecific(name, value) && !SameName(name, "host"))
        Add(name, Trimmed(value), NGHTTP2_NV_FLAG_NONE);
    }
  }

  const nghttp2_nv* data() const { return fields_.data(); }
  size_t size() const { return fields_.size(); }

 private:
  void Add(std::string_view name, std::string_view value, uint8_t flags) {
    fields_.emplace_back() = {BytesOf(name), BytesOf(value), name.size(), value.size(), flags};
  }

  absl::InlinedVector<nghttp2_nv, 16> fields_;
};

nghttp2_mem AllocatorOf(SessionMemory& own_memory) {
  return {&own_memory,
          [](size_t size, void* own) { return static_cast<SessionMemory*>(own)->Allocate(size); },
          [](void* memory, void* own) { static_cast<SessionMemory*>(own)->Free(memory); },
          [](size_t count, size_t size, void* own) {
            void* const memory = static_cast<SessionMemory*>(own)->Allocate(count * size);
            return memory != nullptr ? std::memset(memory, 0, count * size) : nullptr;
          },
          [](void* memory, size_t size, void* own) {
            return static_cast<SessionMemory*>(own)->Reallocate(memory, size);
          }};
}

// Most of nghttp2's own limits are lifted. They differ between its versions, some read the real
// clock, and all end the connection with its running streams. Http2Connection has its own.
const nghttp2_option* SessionOptions() {
  static const nghttp2_option* const options = [] {
    nghttp2_option* made = nullptr;
    if (nghttp2_option_new(&made) != 0) throw std::bad_alloc();
    nghttp2_option_set_no_auto_window_update(made, 1);
    nghttp2_option_set_no_closed_streams(made, 1);
    nghttp2_option_set_no_http_messaging(made, 1);
    // Otherwise the listener would not hear of frames of unknown types.
    for (int type = NGHTTP2_CONTINUATION + 1; type <= UINT8_MAX; ++type)
      nghttp2_option_set_user_recv_extension_type(made, type);
    nghttp2_option_set_max_send_header_block_length(made, size_t{1} << 20);
    // This is more than one read can hold, so it stops only a peer that goes on without reading.
    nghttp2_option_set_max_outbound_ack(made, 20'000);
#if NGHTTP2_VERSION_NUM >= 0x013900
    nghttp2_option_set_stream_reset_rate_limit(made, INT64_MAX, 1);
#endif
#if NGHTTP2_VERSION_NUM >= 0x013d00
    nghttp2_option_set_max_continuations(made, SIZE_MAX);
#endif
#if NGHTTP2_VERSION_NUM >= 0x014300
    nghttp2_option_set_glitch_rate_limit(made, INT64_MAX, 1);
#endif
#if NGHTTP2_VERSION_NUM >= 0x014700
    nghttp2_option_set_max_outbound_queue_size(made, SIZE_MAX);
#endif
    return made;
  }();
  return options;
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

struct Http2Engine::Callbacks {
  // Makes a callback of a function that takes the engine first. No exception may cross nghttp2.
  template <auto kFunction>
  struct Guard;
  template <typename Result, typename... Args, Result (*kFunction)(Http2Engine&, Args...)>
  struct Guard<kFunction> {
    static Result Call(nghttp2_session*, Args... args, void* own) {
      auto& self = *static_cast<Http2Engine*>(own);
      try {
        return kFunction(self, args...);
      } catch (const std::bad_alloc&) {
        self.out_of_memory_ = true;
        return NGHTTP2_ERR_CALLBACK_FAILURE;
      }
    }
  };

  static Http2Stream* Find(Http2Engine& self, int32_t id) {
    if (id == self.found_id_) return self.found_;
    void* const stream = nghttp2_session_get_stream_user_data(self.session_, id);
    if (stream != nullptr) Remember(self, id, static_cast<Http2Stream*>(stream));
    return static_cast<Http2Stream*>(stream);
  }

  static void Remember(Http2Engine& self, int32_t id, Http2Stream* stream) {
    self.found_id_ = id;
    self.found_ = stream;
  }

  // Finds the two breaches of the protocol that nghttp2 ignores. Frames may be on their way to a
  // stream that this end has reset, so only later streams are judged.
  static std::optional<Fault> FaultIn(Http2Engine& self, const nghttp2_frame_hd& head) {
    const int32_t id = head.stream_id;
    if (head.type == NGHTTP2_PRIORITY && id == 0)
      return Fault{Http2Error::kProtocol, "a PRIORITY frame has no stream"};
    if (head.type <= NGHTTP2_HEADERS && self.settings_.server && id > self.last_reset_ &&
        id <= nghttp2_session_get_last_proc_stream_id(self.session_) &&
        nghttp2_session_find_stream(self.session_, id) == nullptr)
      return Fault{Http2Error::kClosed, "a frame came on a closed stream"};
    return std::nullopt;
  }

  static int BeginFrame(Http2Engine& self, const nghttp2_frame_hd* head) {
    if (const std::optional<Fault> fault = FaultIn(self, *head)) {
      self.fault_ = fault;
      return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
    if (head->type != NGHTTP2_DATA || head->length == 0) self.listener_.OnFrame();
    return 0;
  }

  static int BeginHeaders(Http2Engine& self, const nghttp2_frame* frame) {
    const int32_t id = frame->hd.stream_id;
    const bool is_new = self.settings_.server && frame->hd.type == NGHTTP2_HEADERS &&
                        frame->headers.cat == NGHTTP2_HCAT_REQUEST;
    Http2Stream* const stream = is_new ? self.listener_.OnNewStream(id) : Find(self, id);
    if (stream == nullptr) {
      if (is_new) self.SendReset(id, Http2Error::kRefused);
      return 0;
    }
    if (is_new) nghttp2_session_set_stream_user_data(self.session_, id, stream);
    Remember(self, id, stream);
    self.listener_.OnHeadBegin(*stream);
    return 0;
  }

  static int Field(Http2Engine& self, const nghttp2_frame*, const uint8_t* name, size_t name_size,
                   const uint8_t* value, size_t value_size, uint8_t) {
    const bool wanted = self.listener_.OnField(TextOf(name, name_size), TextOf(value, value_size));
    return wanted ? 0 : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
  }

  static int Data(Http2Engine& self, uint8_t, int32_t id, const uint8_t* bytes, size_t size) {
    self.Check(nghttp2_session_consume_connection(self.session_, size));
    if (Http2Stream* const stream = Find(self, id))
      self.listener_.OnData(*stream, TextOf(bytes, size));
    return 0;
  }

  static void ReceivedOnStream(Http2Engine& self, Http2Stream& stream, const nghttp2_frame& frame) {
    switch (frame.hd.type) {
      case NGHTTP2_HEADERS:
        return self.listener_.OnHeadEnd(stream, EndsStream(frame));
      case NGHTTP2_DATA:
        return self.listener_.OnDataEnd(stream, frame.hd.length, frame.data.padlen,
                                        EndsStream(frame));
      case NGHTTP2_RST_STREAM:
        return self.listener_.OnReset(stream, ErrorOf(frame.rst_stream.error_code));
      default:
        return;
    }
  }

  static int Received(Http2Engine& self, const nghttp2_frame* frame) {
    const uint8_t type = frame->hd.type;
    if (frame->hd.stream_id != 0) {
      if (Http2Stream* const stream = Find(self, frame->hd.stream_id))
        ReceivedOnStream(self, *stream, *frame);
    } else if (type == NGHTTP2_SETTINGS) {
      self.listener_.OnSettings();
    } else if (type == NGHTTP2_PING && (frame->hd.flags & NGHTTP2_FLAG_ACK) != 0) {
      self.listener_.OnPingAnswer(frame->ping.opaque_data[0]);
    } else if (type == NGHTTP2_GOAWAY) {
      const nghttp2_goaway& goaway = frame->goaway;
      // A notice of a drain names the highest stream that there can be.
      const bool took_any = goaway.last_stream_id > 0 && goaway.last_stream_id < INT32_MAX;
      self.listener_.OnGoAway(ErrorOf(goaway.error_code),
                              TextOf(goaway.opaque_data, goaway.opaque_data_len), took_any);
    }
    return 0;
  }

  // nghttp2 has queued an RST_STREAM or a GOAWAY for the frame.
  static int Invalid(Http2Engine& self, const nghttp2_frame* frame, int) {
    self.last_reset_ = std::max(self.last_reset_, frame->hd.stream_id);
    return 0;
  }

  static int StreamClosed(Http2Engine& self, int32_t id, uint32_t code) {
    Http2Stream* const stream = Find(self, id);
    Remember(self, 0, nullptr);
    if (stream != nullptr) self.listener_.OnStreamClosed(*stream, ErrorOf(code));
    return 0;
  }

  static ssize_t Send(Http2Engine& self, const uint8_t* bytes, size_t size, int) {
    BorrowBuffer(self.output_).append(TextOf(bytes, size));
    return static_cast<ssize_t>(size);
  }

  static ssize_t MeasureData(Http2Engine& self, int32_t id, uint8_t*, size_t room, uint32_t* flags,
                             nghttp2_data_source*) {
    self.sending_ = Find(self, id);
    if (self.sending_ == nullptr) return NGHTTP2_ERR_DEFERRED;  // Its RST_STREAM is queued.
    const BodyPiece piece = self.listener_.NextPiece(*self.sending_, room);
    if (piece.size == 0 && piece.trailers == nullptr) return NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (piece.trailers != nullptr) *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (piece.trailers != nullptr && !piece.trailers->empty()) {
      const FieldList trailers({}, *piece.trailers);
      *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
      if (nghttp2_submit_trailer(self.session_, id, trailers.data(), trailers.size()) != 0)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return static_cast<ssize_t>(piece.size);
  }

  static int SendData(Http2Engine& self, nghttp2_frame*, const uint8_t* head, size_t size,
                      nghttp2_data_source*) {
    BorrowBuffer(self.output_).append(TextOf(head, kFrameHeadSize));
    self.listener_.MovePiece(*self.sending_, size, self.output_);
    return self.output_.size() >= kMaxBatch ? NGHTTP2_ERR_PAUSE : 0;
  }

  static int Sent(Http2Engine& self, const nghttp2_frame* frame) {
    const uint8_t type = frame->hd.type;
    if (type == NGHTTP2_HEADERS || type == NGHTTP2_DATA) {
      const bool opens = type == NGHTTP2_HEADERS && !self.settings_.server;
      const bool ends = EndsStream(*frame);
      self.listener_.OnSent(opens || ends ? Find(self, frame->hd.stream_id) : nullptr,
                            frame->hd.length, ends);
    } else if (type == NGHTTP2_RST_STREAM) {
      self.last_reset_ = std::max(self.last_reset_, frame->hd.stream_id);
    } else if (type == NGHTTP2_GOAWAY) {
      const nghttp2_goaway& goaway = frame->goaway;
      self.listener_.OnGoAwaySent(ErrorOf(goaway.error_code),
                                  TextOf(goaway.opaque_data, goaway.opaque_data_len));
    }
    return 0;
  }

  // If a header block is too large to send, nghttp2 closes its stream only if it was to open that.
  static int NotSent(Http2Engine& self, const nghttp2_frame* frame, int error) {
    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat != NGHTTP2_HCAT_REQUEST &&
        error == NGHTTP2_ERR_FRAME_SIZE_ERROR)
      self.Check(
          nghttp2_submit_rst_stream(self.session_, 0, frame->hd.stream_id, NGHTTP2_INTERNAL_ERROR));
    return 0;
  }

  static const nghttp2_session_callbacks* Table() {
    static const nghttp2_session_callbacks* const table = [] {
      nghttp2_session_callbacks* made = nullptr;
      if (nghttp2_session_callbacks_new(&made) != 0) throw std::bad_alloc();
      nghttp2_session_callbacks_set_on_begin_frame_callback(made, Guard<BeginFrame>::Call);
      nghttp2_session_callbacks_set_on_begin_headers_callback(made, Guard<BeginHeaders>::Call);
      nghttp2_session_callbacks_set_on_header_callback(made, Guard<Field>::Call);
      nghttp2_session_callbacks_set_on_data_chunk_recv_callback(made, Guard<Data>::Call);
      nghttp2_session_callbacks_set_on_frame_recv_callback(made, Guard<Received>::Call);
      nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(made, Guard<Invalid>::Call);
      nghttp2_session_callbacks_set_on_stream_close_callback(made, Guard<StreamClosed>::Call);
      nghttp2_session_callbacks_set_unpack_extension_callback(
          made, [](auto...) -> int { return NGHTTP2_ERR_CANCEL; });
      nghttp2_session_callbacks_set_send_callback(made, Guard<Send>::Call);
      nghttp2_session_callbacks_set_send_data_callback(made, Guard<SendData>::Call);
      nghttp2_session_callbacks_set_on_frame_send_callback(made, Guard<Sent>::Call);
      nghttp2_session_callbacks_set_on_frame_not_send_callback(made, Guard<NotSent>::Call);
      return made;
    }();
    return table;
  }

  static constexpr nghttp2_data_provider kBody = {.read_callback = Guard<MeasureData>::Call};
};

Http2Engine::Http2Engine(const Http2Settings& settings, Listener& listener, std::string& output)
    : settings_(settings), listener_(listener), output_(output) {
  const auto make = settings.server ? nghttp2_session_server_new3 : nghttp2_session_client_new3;
  nghttp2_mem allocator = AllocatorOf(memory_);
  if (make(&session_, Callbacks::Table(), this, SessionOptions(), &allocator) != 0)
    throw std::bad_alloc();
  try {
    SendPreface();
  } catch (const std::bad_alloc&) {
    out_of_memory_ = true;
  }
}

Http2Engine::~Http2Engine() { nghttp2_session_del(session_); }

void Http2Engine::EnterLoop() { memory_.cache = SharedOnLoop<BlockCache>(); }

void Http2Engine::SendPreface() {
  const nghttp2_settings_entry own[] = {
      {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, static_cast<uint32_t>(settings_.window)},
      {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, settings_.max_header_size}};
  Check(nghttp2_submit_settings(session_, 0, own, std::size(own)));
  Produce();
  if (settings_.server && !out_of_memory_) {
    // If nghttp2 knew the limit on streams, it would end the connection for one stream too many,
    // where RFC 9113 refuses only that stream. So the limit replaces the frame's first entry, which
    // means nothing from a server, and the listener enforces it.
    const nghttp2_settings_entry limit{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
                                       settings_.max_streams};
    const std::string_view entries = std::string_view(output_).substr(kFrameHeadSize);
    nghttp2_pack_settings_payload(BytesOf(entries), entries.size(), &limit, 1);
  }
  Check(nghttp2_session_set_local_window_size(session_, 0, 0, kConnectionWindow));
}

void Http2Engine::Check(int result) {
  if (result < 0 && nghttp2_is_fatal(result) != 0) out_of_memory_ = true;
}

std::optional<Http2Engine::Fault> Http2Engine::Receive(std::string_view bytes) {
  const auto result =
      static_cast<int>(nghttp2_session_mem_recv(session_, BytesOf(bytes), bytes.size()));
  if (result == NGHTTP2_ERR_NOMEM) out_of_memory_ = true;
  if (result >= 0 || out_of_memory_ || fault_) return fault_;
  const bool is_flood = result == NGHTTP2_ERR_FLOODED;
  return Fault{is_flood ? Http2Error::kCalm : Http2Error::kProtocol, nghttp2_strerror(result)};
}

bool Http2Engine::Produce() {
  if (nghttp2_session_send(session_) != 0) out_of_memory_ = true;
  return output_.size() >= kMaxBatch;
}

int32_t Http2Engine::SendRequest(Http2Stream& stream, absl::Span<const Header> first,
                                 const Headers& headers, bool last) {
  const FieldList fields(first, headers);
  const int32_t id = nghttp2_submit_request(session_, nullptr, fields.data(), fields.size(),
                                            last ? nullptr : &Callbacks::kBody, &stream);
  return std::max(id, 0);
}

void Http2Engine::SendReply(int32_t id, absl::Span<const Header> first, const Headers& headers,
                            bool last) {
  const FieldList fields(first, headers);
  Check(nghttp2_submit_response(session_, id, fields.data(), fields.size(),
                                last ? nullptr : &Callbacks::kBody));
}

void Http2Engine::SendInterim(int32_t id, int status, const Headers& headers) {
  const absl::AlphaNum code(status);
  const FieldList fields({{":status", code.Piece()}}, headers);
  Check(nghttp2_submit_headers(session_, 0, id, nullptr, fields.data(), fields.size(), nullptr));
}

void Http2Engine::ResumeBody(int32_t id) { Check(nghttp2_session_resume_data(session_, id)); }

void Http2Engine::SendCredit(int32_t id, size_t size) {
  Check(nghttp2_submit_window_update(session_, 0, id, static_cast<int32_t>(size)));
}

void Http2Engine::SendReset(int32_t id, Http2Error error) {
  Forget(id);
  last_reset_ = std::max(last_reset_, id);
  Check(nghttp2_submit_rst_stream(session_, 0, id, static_cast<uint32_t>(error)));
}

void Http2Engine::SendPing(uint8_t mark) {
  const uint8_t payload[8] = {mark};
  Check(nghttp2_submit_ping(session_, 0, payload));
}

void Http2Engine::SendDrainNotice() { Check(nghttp2_submit_shutdown_notice(session_)); }

void Http2Engine::SendGoAway(Http2Error error, std::string_view detail) {
  Check(nghttp2_submit_goaway(session_, 0, nghttp2_session_get_last_proc_stream_id(session_),
                              static_cast<uint32_t>(error), BytesOf(detail), detail.size()));
}

void Http2Engine::Terminate(Http2Error error) {
  Check(nghttp2_session_terminate_session(session_, static_cast<uint32_t>(error)));
}

void Http2Engine::Forget(int32_t id) {
  Callbacks::Remember(*this, 0, nullptr);
  nghttp2_session_set_stream_user_data(session_, id, nullptr);
}

size_t Http2Engine::CreditOf(int32_t id) const {
  return std::max(nghttp2_session_get_stream_local_window_size(session_, id), 0);
}

uint32_t Http2Engine::peer_max_streams() const {
  return nghttp2_session_get_remote_settings(session_, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
}

std::optional<uint32_t> Http2Engine::peer_max_header_size() const {
  const uint32_t size =
      nghttp2_session_get_remote_settings(session_, NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE);
  return size != UINT32_MAX ? std::optional(size) : std::nullopt;
}

size_t Http2Engine::queued_frames() const {
  return nghttp2_session_get_outbound_queue_size(session_);
}

bool Http2Engine::may_request() const {
  return nghttp2_session_check_request_allowed(session_) != 0;
}

bool Http2Engine::has_frames() const { return nghttp2_session_want_write(session_) != 0; }

bool Http2Engine::is_over() const {
  return nghttp2_session_want_read(session_) == 0 && !has_frames();
}

}  // namespace weft::http::internal
