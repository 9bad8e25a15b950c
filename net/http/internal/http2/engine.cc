// The half of Http2Session that speaks to nghttp2.

#include <nghttp2/nghttp2.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <limits>
#include <new>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/idle.h"
#include "weft/coro/status.h"
#include "weft/net/http/internal/exchange/characters.h"
#include "weft/net/http/internal/http2/connection.h"

namespace weft::http::internal {
namespace {

// Enough for 1 Gbit/s with 50 ms of delay, although credit comes back in halves.
constexpr int32_t kMaxWindow = 16 << 20;
constexpr int64_t kMaxGrowth = 2 * int64_t{kMaxWindow};
// Streams' windows are the back-pressure. The connection's is given back at once, so that a stalled
// stream cannot use it up.
constexpr int32_t kConnectionWindow = 1 << 30;
constexpr size_t kMaxBatch = size_t{192} << 10;

constexpr double kIdleFramesInBurst = 1000;
constexpr double kIdleFramesEachSecond = 100;
// A frame may be answered with two WINDOW_UPDATEs, a PING and an RST_STREAM.
constexpr int kAnswersToFrame = 4;
// Resetting a stream sooner than this counts as a frame that does no work.
constexpr absl::Duration kRapidReset = absl::Milliseconds(5);

std::string_view TextOf(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}
uint8_t* BytesOf(std::string_view text) {
  return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
}

// RFC 9113, section 8.2.2. Host becomes :authority.
bool BelongsInHttp2(Header field) {
  auto is = [&field](std::string_view name) { return SameName(field.name, name); };
  if (is("Connection") || is("Host") || is("Keep-Alive") || is("Proxy-Connection") || is("Upgrade"))
    return false;
  return !is("TE") || field.value == "trailers";
}

// nghttp2 copies them, and puts the names in lower case.
class Fields {
 public:
  Fields(absl::Span<const Header> first, const Headers& rest) {
    for (const Header field : first) {
      if (!field.name.empty()) Add(field.name, field.value);
    }
    for (const Header field : rest) {
      if (BelongsInHttp2(field)) Add(field.name, Trimmed(field.value));
    }
  }

  const nghttp2_nv* data() const { return fields_.data(); }
  size_t size() const { return fields_.size(); }

 private:
  void Add(std::string_view name, std::string_view value) {
    fields_.emplace_back() = {BytesOf(name), BytesOf(value), name.size(), value.size(),
                              NGHTTP2_NV_FLAG_NONE};
  }

  absl::InlinedVector<nghttp2_nv, 16> fields_;
};

nghttp2_mem AllocatorOf(BlockCache& cache) {
  return {&cache,
          [](size_t size, void* own) { return static_cast<BlockCache*>(own)->Allocate(size); },
          [](void* memory, void* own) { static_cast<BlockCache*>(own)->Free(memory); },
          [](size_t count, size_t size, void* own) {
            void* const memory = static_cast<BlockCache*>(own)->Allocate(count * size);
            return memory != nullptr ? std::memset(memory, 0, count * size) : nullptr;
          },
          [](void* memory, size_t size, void* own) {
            return static_cast<BlockCache*>(own)->Reallocate(memory, size);
          }};
}

absl::Status ResetError(uint32_t code) {
  return WithErrno(absl::UnavailableError(absl::StrCat("the HTTP/2 stream was reset with ",
                                                       nghttp2_http2_strerror(code))),
                   ECONNRESET);
}

}  // namespace

struct Http2Session::Callbacks {
  // Makes a callback of a function that takes the session first. No exception may cross nghttp2.
  template <auto kFunction>
  struct Guard;
  template <typename Result, typename... Args, Result (*kFunction)(Http2Session&, Args...)>
  struct Guard<kFunction> {
    static Result Call(nghttp2_session*, Args... args, void* self) {
      auto& session = *static_cast<Http2Session*>(self);
      try {
        if (session.failure_.ok()) return kFunction(session, args...);
      } catch (const std::bad_alloc&) {
        session.Fail(OutOfMemory());
      }
      return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
  };

  static Http2Stream* Find(Http2Session& self, int32_t id) {
    return static_cast<Http2Stream*>(nghttp2_session_get_stream_user_data(self.engine_, id));
  }

  static int Blame(Http2Session& self, std::string_view why) {
    self.Terminate(Http2Error::kCalm, why);
    return NGHTTP2_ERR_CALLBACK_FAILURE;
  }

  // nghttp2 passes over these in silence. Frames may be on their way to a stream that this end has
  // reset, so only later streams are judged.
  static const char* FaultIn(Http2Session& self, const nghttp2_frame_hd& head) {
    const int32_t id = head.stream_id;
    if (head.type == NGHTTP2_PRIORITY && id == 0) return "a PRIORITY frame has no stream";
    const bool closed = head.type <= NGHTTP2_HEADERS && self.settings_.server &&
                        id > self.last_reset_ &&
                        id <= nghttp2_session_get_last_proc_stream_id(self.engine_) &&
                        nghttp2_session_find_stream(self.engine_, id) == nullptr;
    return closed ? "a frame came on a closed stream" : nullptr;
  }

  static int BeginFrame(Http2Session& self, const nghttp2_frame_hd* head) {
    if (const char* fault = FaultIn(self, *head)) {
      self.Terminate(head->type == NGHTTP2_PRIORITY ? Http2Error::kProtocol : Http2Error::kClosed,
                     fault);
      return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
    if (head->type == NGHTTP2_DATA && head->length > 0) return 0;

    return self.Charge() ? 0 : Blame(self, "too many resets or control frames");
  }

  static int BeginHeaders(Http2Session& self, const nghttp2_frame* frame) {
    const int32_t id = frame->hd.stream_id;
    const bool is_new = self.settings_.server && frame->hd.type == NGHTTP2_HEADERS &&
                        frame->headers.cat == NGHTTP2_HCAT_REQUEST;
    Http2Stream* const stream = self.receiving_ = !is_new          ? Find(self, id)
                                                  : self.refusing_ ? nullptr
                                                                   : self.Accept();
    if (stream == nullptr) {
      if (is_new)
        self.Check(nghttp2_submit_rst_stream(self.engine_, 0, id, NGHTTP2_REFUSED_STREAM));
      return 0;
    }
    if (is_new) {
      nghttp2_session_set_stream_user_data(self.engine_, id, stream);
      self.Attach(*stream, id);
      stream->state_.began = stream->state_.window_time = self.now();
    }
    self.head_due_ = self.now() + self.settings_.header_timeout;
    stream->state_.head_size = 0;
    stream->state_.answered = true;
    return 0;
  }

  static int CountField(Http2Session& self, size_t size) {
    if (self.receiving_ == nullptr)
      return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;  // Skips the rest.
    // One byte can stand for a field of 4 KiB, so reading on has to end somewhere.
    const size_t most = size_t{8} * self.settings_.max_header_size + (size_t{128} << 10);
    return (self.receiving_->state_.head_size += size + 4) > most
               ? Blame(self, "a header is far over the limit")
               : 0;
  }

  static int Field(Http2Session& self, const nghttp2_frame*, const uint8_t* name, size_t name_size,
                   const uint8_t* value, size_t value_size, uint8_t) {
    if (const int result = CountField(self, name_size + value_size)) return result;
    Http2Stream* const stream = self.receiving_;
    const size_t limit = self.settings_.max_header_size;
    if (stream->state_.head_size <= limit) {
      stream->AddField(TextOf(name, name_size), TextOf(value, value_size));
    } else if (!stream->message.refusal) {
      stream->message.refusal = {TextOf(name, name_size) == ":path" ? 414 : 431,
                                 absl::StrCat("the header is over ", limit, " bytes")};
      stream->Discard();
    }
    return 0;
  }

  // As for HTTP/1.1, a server is strict, and a client passes over what it cannot use.
  static int InvalidField(Http2Session& self, const nghttp2_frame* frame, const uint8_t*,
                          size_t name_size, const uint8_t*, size_t value_size, uint8_t) {
    if (!self.settings_.server) return CountField(self, name_size + value_size);
    self.EndHead();
    self.Check(
        nghttp2_submit_rst_stream(self.engine_, 0, frame->hd.stream_id, NGHTTP2_PROTOCOL_ERROR));
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
  }

  static int Data(Http2Session& self, uint8_t, int32_t id, const uint8_t* bytes, size_t size) {
    self.FreePing();
    self.Check(nghttp2_session_consume_connection(self.engine_, size));
    if (Http2Stream* const stream = Find(self, id)) stream->AddData(TextOf(bytes, size));
    return 0;
  }

  static int Received(Http2Session& self, const nghttp2_frame* frame) {
    const uint8_t type = frame->hd.type;
    if (type == NGHTTP2_HEADERS) self.EndHead();
    Http2Stream* const stream =
        frame->hd.stream_id != 0 ? Find(self, frame->hd.stream_id) : nullptr;
    if (stream != nullptr && (type == NGHTTP2_HEADERS || type == NGHTTP2_DATA)) {
      self.FreePing();
      if (type == NGHTTP2_HEADERS) self.Earn(1);
      const bool ends = (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
      if (ends) stream->EndInput();
      if (type == NGHTTP2_HEADERS && !stream->message.head_done) {
        stream->OnHead();
        stream->readable_.NotifyAll();
      }
      if (ends) stream->OnEnd();
    } else if (stream != nullptr && type == NGHTTP2_RST_STREAM) {
      stream->state_.reset =
          static_cast<Http2Error>(std::min<uint32_t>(frame->rst_stream.error_code, UINT8_MAX));
      if (self.now() - stream->state_.began >= kRapidReset) self.Earn(1);
    } else if (type == NGHTTP2_SETTINGS) {
      if (!std::exchange(self.greeted_, true)) {
        self.head_due_ = Instant::Never();
        self.idle_since_ = self.now();
        self.WatchSoon(self.now());
      }
      self.peer_max_streams_ = nghttp2_session_get_remote_settings(
          self.engine_, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
      self.OnChange();
    } else if (type == NGHTTP2_PING && (frame->hd.flags & NGHTTP2_FLAG_ACK) != 0) {
      if (frame->ping.opaque_data[0] != 0 && self.last_call_ != Instant::Never())
        self.SendGoAway(true);
    } else if (type == NGHTTP2_GOAWAY) {
      if (frame->goaway.error_code != NGHTTP2_NO_ERROR)
        self.give_up_reason_.Update(GoAwayError("the peer", frame->goaway));
      self.OnChange();
    }
    return 0;
  }

  static int Invalid(Http2Session& self, const nghttp2_frame* frame, int) {
    if (frame->hd.type == NGHTTP2_HEADERS) self.EndHead();
    self.last_reset_ = std::max(self.last_reset_, frame->hd.stream_id);
    return self.Charge() ? 0 : Blame(self, "too many invalid frames");
  }

  static absl::Status GoAwayError(std::string_view who, const nghttp2_goaway& frame) {
    const std::string_view detail = TextOf(frame.opaque_data, frame.opaque_data_len).substr(0, 200);
    return WithErrno(
        absl::UnavailableError(absl::StrCat("HTTP/2: ", who, " ended the connection with ",
                                            nghttp2_http2_strerror(frame.error_code),
                                            detail.empty() ? "" : ": ", EscapeForLog(detail))),
        EPROTO);
  }

  static int StreamClosed(Http2Session& self, int32_t id, uint32_t code) {
    Http2Stream* const stream = Find(self, id);
    if (stream == nullptr) return 0;
    Http2Stream::State& state = stream->state_;
    if (code != NGHTTP2_NO_ERROR)
      state.reset = static_cast<Http2Error>(std::min<uint32_t>(code, UINT8_MAX));
    self.Detach(*stream,
                state.ended_by_peer && state.finished ? absl::OkStatus() : ResetError(code));
    return 0;
  }

  static ssize_t Send(Http2Session& self, const uint8_t* bytes, size_t size, int) {
    BorrowBuffer(self.output_).append(TextOf(bytes, size));
    return static_cast<ssize_t>(size);
  }

  static ssize_t MeasureData(Http2Session& self, int32_t id, uint8_t*, size_t room, uint32_t* flags,
                             nghttp2_data_source*) {
    Http2Stream* const stream = self.sending_ = Find(self, id);
    if (stream == nullptr) return NGHTTP2_ERR_DEFERRED;  // Its RST_STREAM is queued.
    const size_t size = std::min(room, stream->backlog());
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (size == stream->backlog() && stream->state_.finishing) {
      *flags |= NGHTTP2_DATA_FLAG_EOF;
      if (const Fields trailers({}, stream->trailers_); trailers.size() > 0) {
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        if (nghttp2_submit_trailer(self.engine_, id, trailers.data(), trailers.size()) != 0)
          return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
      }
    } else if (size == 0) {
      stream->state_.deferred = true;
      return NGHTTP2_ERR_DEFERRED;
    }
    return static_cast<ssize_t>(size);
  }

  static int SendData(Http2Session& self, nghttp2_frame*, const uint8_t* head, size_t size,
                      nghttp2_data_source*) {
    BorrowBuffer(self.output_).append(TextOf(head, 9));
    self.sending_->MoveOutput(size, self.output_);
    self.has_output_ = self.output_.size() >= kMaxBatch;
    return self.has_output_ ? NGHTTP2_ERR_PAUSE : 0;
  }

  static int Sent(Http2Session& self, const nghttp2_frame* frame) {
    const uint8_t type = frame->hd.type;
    if (type == NGHTTP2_GOAWAY && frame->goaway.error_code != NGHTTP2_NO_ERROR)
      self.give_up_reason_.Update(GoAwayError("this end", frame->goaway));
    if (type == NGHTTP2_RST_STREAM)
      self.last_reset_ = std::max(self.last_reset_, frame->hd.stream_id);
    // Only now, since nghttp2 would send a PING ahead of the GOAWAY.
    if (type == NGHTTP2_GOAWAY && self.last_call_ != Instant::Never()) self.SendPing(true);
    if (type != NGHTTP2_HEADERS && type != NGHTTP2_DATA) return 0;
    self.Earn(kAnswersToFrame);
    const bool ends = (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    Http2Stream* const stream = ends || (type == NGHTTP2_HEADERS && !self.settings_.server)
                                    ? Find(self, frame->hd.stream_id)
                                    : nullptr;
    if (stream == nullptr) return 0;
    stream->state_.head_sent = true;
    stream->state_.finished = ends;
    stream->writable_.NotifyAll();
    return 0;
  }

  // nghttp2 closes the stream only if this was to open it.
  static int NotSent(Http2Session& self, const nghttp2_frame* frame, int error) {
    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat != NGHTTP2_HCAT_REQUEST &&
        error == NGHTTP2_ERR_FRAME_SIZE_ERROR)
      self.Check(
          nghttp2_submit_rst_stream(self.engine_, 0, frame->hd.stream_id, NGHTTP2_INTERNAL_ERROR));
    return 0;
  }

  static const nghttp2_session_callbacks* Table() {
    static const nghttp2_session_callbacks* const table = [] {
      nghttp2_session_callbacks* made = nullptr;
      if (nghttp2_session_callbacks_new(&made) != 0) throw std::bad_alloc();
      nghttp2_session_callbacks_set_on_begin_frame_callback(made, Guard<BeginFrame>::Call);
      nghttp2_session_callbacks_set_on_begin_headers_callback(made, Guard<BeginHeaders>::Call);
      nghttp2_session_callbacks_set_on_header_callback(made, Guard<Field>::Call);
      nghttp2_session_callbacks_set_on_invalid_header_callback(made, Guard<InvalidField>::Call);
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

  static const nghttp2_option* Options() {
    static const nghttp2_option* const options = [] {
      nghttp2_option* made = nullptr;
      if (nghttp2_option_new(&made) != 0) throw std::bad_alloc();
      nghttp2_option_set_no_auto_window_update(made, 1);
      nghttp2_option_set_no_closed_streams(made, 1);
      nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(made,
                                                                       1);  // They are trimmed.
      // Otherwise frames of unknown types would not be counted.
      for (int type = NGHTTP2_CONTINUATION + 1; type <= UINT8_MAX; ++type)
        nghttp2_option_set_user_recv_extension_type(made, type);
      nghttp2_option_set_max_send_header_block_length(made, size_t{1} << 20);
      // Its own rate limits read the real clock, which would keep a seed from replaying. Charge
      // stands in for them.
#if NGHTTP2_VERSION_NUM >= 0x013900
      nghttp2_option_set_stream_reset_rate_limit(made, INT64_MAX, 1);
#endif
#if NGHTTP2_VERSION_NUM >= 0x014300
      nghttp2_option_set_glitch_rate_limit(made, INT64_MAX, 1);
#endif
      return made;
    }();
    return options;
  }

  static constexpr nghttp2_data_provider kBody = {.read_callback = Guard<MeasureData>::Call};
};

Http2Session::Http2Session(Stream& socket, const Http2Settings& settings, std::string_view unread)
    : socket_(socket),
      settings_(settings),
      spare_window_(kMaxGrowth),
      allowance_(kIdleFramesInBurst + 2.0 * settings.max_streams),
      input_(128 << 10, unread),
      head_due_(last_receipt_ + settings.header_timeout) {
  Closed().IgnoreError();  // Made now, since a connection may end when there is no memory.
  const auto make = settings.server ? nghttp2_session_server_new3 : nghttp2_session_client_new3;
  nghttp2_mem allocator = AllocatorOf(memory_);
  if (make(&engine_, Callbacks::Table(), this, Callbacks::Options(), &allocator) != 0)
    throw std::bad_alloc();
  const nghttp2_settings_entry own[] = {
      settings.server
          ? nghttp2_settings_entry{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, settings.max_streams}
          : nghttp2_settings_entry{NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, static_cast<uint32_t>(settings.window)},
      {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, settings.max_header_size}};
  if (nghttp2_submit_settings(engine_, 0, own, std::size(own)) != 0 ||
      nghttp2_session_set_local_window_size(engine_, 0, 0, kConnectionWindow) != 0)
    failure_ = OutOfMemory();
}

Http2Session::~Http2Session() { nghttp2_session_del(engine_); }

void Http2Session::Check(int result) {
  if (nghttp2_is_fatal(result) != 0) Fail(OutOfMemory());
}

bool Http2Session::Charge() {
  if (--allowance_ >= 0) return true;
  const absl::Duration passed = now() - std::exchange(allowance_time_, now());
  allowance_ += std::min(absl::ToDoubleSeconds(passed) * kIdleFramesEachSecond, kIdleFramesInBurst);
  return allowance_ >= 0;
}

void Http2Session::Earn(int frames) { allowance_ += frames; }

void Http2Session::Attach(Http2Stream& stream, int32_t id) {
  stream.session_ = this;
  stream.state_.id = id;
  stream.state_.window = settings_.window;
  streams_.PushBack(stream);
  if (++stream_count_ == 1) WatchSoon(now());
  Hold();
}

void Http2Session::EndHead() {
  receiving_ = nullptr;
  head_due_ = Instant::Never();
}

void Http2Session::Detach(Http2Stream& stream, absl::Status why) {
  if (receiving_ == &stream) EndHead();
  spare_window_ += stream.state_.window - settings_.window;
  const bool was_full = stream_count_-- >= peer_max_streams_;
  stream.Close(std::move(why));
  Release();
  if (was_full) OnChange();
}

void Http2Session::Parse() {
  const std::string_view bytes = input_.bytes();
  const ssize_t result = nghttp2_session_mem_recv(engine_, BytesOf(bytes), bytes.size());
  input_.Consume(bytes.size());
  if (result < 0 && failure_.ok() && !input_ended_) {
    const int error = static_cast<int>(result);
    Terminate(error == NGHTTP2_ERR_BAD_CLIENT_MAGIC ? Http2Error::kProtocol : Http2Error::kCalm,
              nghttp2_strerror(error));
  }
  // Replies to streams that were reset stay queued while the client does not read.
  if (settings_.server && failure_.ok() && !input_ended_ &&
      nghttp2_session_get_outbound_queue_size(engine_) > 2000 + size_t{8} * settings_.max_streams)
    Terminate(Http2Error::kCalm, "the client asks, and does not read");
  if (failure_.ok() && (nghttp2_session_want_write(engine_) != 0 || IsOver())) WakeWriter();
}

void Http2Session::Produce() {
  has_output_ = false;
  const int result = nghttp2_session_send(engine_);
  if (result != 0) Fail(OutOfMemory());
}

bool Http2Session::IsOver() const {
  return nghttp2_session_want_read(engine_) == 0 && nghttp2_session_want_write(engine_) == 0;
}

bool Http2Session::TakesRequests() const {
  return failure_.ok() && give_up_reason_.ok() && !draining_ &&
         nghttp2_session_check_request_allowed(engine_) != 0;
}

void Http2Session::SendRequest(Http2Stream& stream, absl::Span<const Header> first,
                               const Headers& headers, bool last) {
  const Fields fields(first, headers);
  const int32_t id = nghttp2_submit_request(engine_, nullptr, fields.data(), fields.size(),
                                            last ? nullptr : &Callbacks::kBody, &stream);
  if (id < 0) throw std::bad_alloc();
  const Instant time = stream.state_.began = stream.state_.window_time = loop_->Now();
  awaited_since_ = std::min(awaited_since_, time);
  Attach(stream, id);
  stream.state_.finishing = last;
  WakeWriter();
}

void Http2Session::SendReply(Http2Stream& stream, absl::Span<const Header> first,
                             const Headers& headers, bool last) {
  if (!stream.open()) return;
  const Fields fields(first, headers);
  stream.state_.finishing = last;
  if (nghttp2_submit_response(engine_, stream.state_.id, fields.data(), fields.size(),
                              last ? nullptr : &Callbacks::kBody) != 0)
    return Reset(stream, Http2Error::kInternal);
  WakeWriter();
}

void Http2Session::SendInterim(Http2Stream& stream, int status, const Headers& headers) {
  if (!stream.open()) return;
  const absl::AlphaNum code(status);
  const Fields fields({{":status", code.Piece()}}, headers);
  Check(nghttp2_submit_headers(engine_, 0, stream.state_.id, nullptr, fields.data(), fields.size(),
                               nullptr));
  WakeWriter();
}

void Http2Session::Credit(Http2Stream& stream, size_t size) {
  Check(nghttp2_session_consume_stream(engine_, stream.state_.id, size));
  if (nghttp2_session_want_write(engine_) != 0) WakeWriter();
}

void Http2Session::Widen(Http2Stream& stream, uint64_t wanted) {
  int32_t& window = stream.state_.window;
  const int64_t more = std::min(
      static_cast<int64_t>(std::min<uint64_t>(wanted, kMaxWindow)) - window, spare_window_);
  if (more <= 0) return;
  spare_window_ -= more;
  window += static_cast<int32_t>(more);
  Check(nghttp2_session_set_local_window_size(engine_, 0, stream.state_.id, window));
  WakeWriter();
}

void Http2Session::Resume(Http2Stream& stream) {
  Check(nghttp2_session_resume_data(engine_, stream.state_.id));
  WakeWriter();
}

void Http2Session::Reset(Http2Stream& stream, Http2Error error) {
  const int32_t id = stream.state_.id;
  nghttp2_session_set_stream_user_data(engine_, id, nullptr);
  stream.state_.reset = error;
  Detach(stream, FromDependency(absl::CancelledError()));
  Check(nghttp2_submit_rst_stream(engine_, 0, id, static_cast<uint32_t>(error)));
  // A call was given up on a silent server, which may not be sent a PING yet. Later ones try
  // afresh.
  if (!settings_.server && !ping_is_free_ && ping_expiry_ == Instant::Never() && loop_ != nullptr &&
      awaited_since_ != Instant::Never() && loop_->Now() - awaited_since_ >= absl::Seconds(1))
    Drain();
  WakeWriter();
}

void Http2Session::SendPing(bool marks_drain) {
  const uint8_t payload[8] = {marks_drain};
  Check(nghttp2_submit_ping(engine_, 0, payload));
  WakeWriter();
}

void Http2Session::SendGoAway(bool last) {
  last_call_ = Instant::Never();
  refusing_ = last;
  Check(last ? nghttp2_submit_goaway(engine_, 0, nghttp2_session_get_last_proc_stream_id(engine_),
                                     NGHTTP2_NO_ERROR, nullptr, 0)
             : nghttp2_submit_shutdown_notice(engine_));
  WakeWriter();
}

void Http2Session::Terminate(Http2Error error, std::string_view why) {
  input_ended_ = true;
  GiveUpIn(absl::Seconds(1),
           WithErrno(absl::UnavailableError(absl::StrCat("HTTP/2: ", why)), EPROTO));
  while (!streams_.empty()) {
    nghttp2_session_set_stream_user_data(engine_, streams_.front()->state_.id, nullptr);
    Detach(*streams_.front(), give_up_reason_);
  }
  Check(nghttp2_session_terminate_session(engine_, static_cast<uint32_t>(error)));
  WakeWriter();
}

}  // namespace weft::http::internal
