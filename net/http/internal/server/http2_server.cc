#include "weft/net/http/internal/server/http2_server.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"
#include "weft/loop/timer.h"
#include "weft/net/http/error.h"
#include "weft/net/http/internal/exchange/characters.h"
#include "weft/net/http/internal/exchange/checks.h"
#include "weft/net/http/internal/exchange/exchange.h"
#include "weft/net/http/internal/http2/connection.h"
#include "weft/net/http/internal/server/pipeline.h"
#include "weft/net/http/internal/server/rules.h"
#include "weft/net/linger.h"
#include "weft/net/park.h"
#include "weft/net/serve.h"
#include "weft/queue/list.h"

namespace weft::http::internal {
namespace {

class Http2Server;

class Http2Exchange final : public ServerExchange,
                            public Http2Stream,
                            public ListNode<Http2Server> {
 public:
  explicit Http2Exchange(Http2Server& server) : server_(server) { incoming_ = &message; }

  // In a fiber. It retires itself, now or once its reply has left.
  void Answer(Handler handler, const ServerOptions& options);
  void Recycle();

 private:
  struct Progress {
    bool in_use = false;         // By a handler, or one that is about to start.
    bool owes_continue = false;  // The client waits for "100 Continue" before it sends the body.
    uint64_t body_read = 0;
    BodyTimeout body_timeout;
    bool sends_body = false;
    bool has_length = false;
    DroppedBody dropped;
    LateWrites late_writes;
  };

  void OnHead() override;
  void OnClose() override;
  void CheckHead();

  absl::StatusOr<size_t> Read(std::span<char> buffer) override;
  void InviteBody() override;
  void Refuse(int status, std::string reason) override;

  absl::Status WriteInterim(int status, const Headers& headers) override;
  void WriteHead(int status, const Headers& headers, std::optional<uint64_t> length,
                 bool close) override;
  absl::Status Write(std::string_view bytes, bool last) override;
  absl::Status End(const Headers& trailers) override;
  absl::StatusOr<Stream*> TakeOver() override { return Error(400, "HTTP/2 has no upgrades"); }
  bool AwaitSent() override;
  void Dismiss();

  void Run(absl::FunctionRef<void()> answer) override;
  void Abort() override { Reset(Http2Error::kCancel); }

  const Stream& stream() const override;
  const SocketAddress& peer() const override;

  Http2Server& server_;
  Progress progress_;
  Scope* scope_ = nullptr;  // Set while the handler runs.
  Timer timer_;  // For a handler that streams to HEAD, and then for a reply that is left behind.
};

class Http2Server final : public Http2Session {
 public:
  Http2Server(Stream& stream, std::string_view unread, const ServerOptions& options,
              const SocketAddress& peer)
      : Http2Session(stream,
                     {.server = true,
                      .max_streams = options.limits.max_streams,
                      .max_header_size = options.limits.max_header_size,
                      .header_timeout = options.limits.header_timeout,
                      .idle_timeout = options.limits.idle_timeout,
                      .write_timeout = options.limits.write_timeout,
                      .first_ping = absl::Minutes(1),
                      .ping_interval = absl::Minutes(1),
                      .ping_timeout = options.limits.write_timeout},
                     unread),
        options_(options),
        peer_(peer) {}

  absl::Status Serve(Handler handler, bool may_park);

 private:
  friend class Http2Exchange;

  void ServeWhileBusy(Handler handler, bool may_park);
  Http2Stream* Accept() override;
  bool Start(Http2Exchange& exchange);
  void SpawnWorkers(size_t due);
  void Work();
  void Retire(Http2Exchange& exchange) { spare_.push_back(&exchange); }

  const ServerOptions& options_;
  const SocketAddress peer_;
  bool paused_ = false;
  bool cut_short_ = false;  // Cancellation has ended a reply.
  // These last while the connection is busy.
  Scope* handlers_ = nullptr;
  const Handler* handler_ = nullptr;
  std::vector<std::unique_ptr<Http2Exchange>> exchanges_;
  std::vector<Http2Exchange*> spare_;       // It has room for them all.
  List<Http2Exchange, Http2Server> queue_;  // For a fiber.
  size_t queued_ = 0;
  size_t workers_due_ = 0;  // Spawned, and not yet begun.
};

absl::Status Http2Server::Serve(Handler handler, bool may_park) {
  for (; failure().ok(); paused_ = true) {
    if (paused_ && !has_input()) {
      const absl::StatusOr<bool> more = net::WaitOrPark(socket_, idle_until() - Now());
      if (!more.ok() && net::IsParking(more.status())) return more.status();
      if (!more.value_or(true)) Drain();
    }
    ServeWhileBusy(handler, may_park);
  }
  return cut_short_ ? CheckCancelled() : absl::OkStatus();
}

void Http2Server::ServeWhileBusy(Handler handler, bool may_park) {
  handler_ = &handler;
  WithScope([&](Scope& scope) {
    handlers_ = &scope;
    const net::OnDrain on_drain([this] { Drain(); });
    Run(may_park);
    // The client may still be sending credit, and closing would then reset its last replies.
    if (!failure().ok() && !socket_.aborted()) net::Linger(socket_, absl::Seconds(1));
  }).IgnoreError();
  spare_ = {};
  exchanges_.clear();
}

// A reset frees the stream at once but not its handler, so those are counted too.
Http2Stream* Http2Server::Accept() {
  if (!spare_.empty()) {
    Http2Exchange* const exchange = spare_.back();
    spare_.pop_back();
    exchange->Recycle();
    return exchange;
  }
  if (exchanges_.size() >= 2 * size_t{settings_.max_streams}) return nullptr;
  if (spare_.capacity() <= exchanges_.size()) spare_.reserve(2 * exchanges_.size() + 1);
  return exchanges_.emplace_back(std::make_unique<Http2Exchange>(*this)).get();
}

bool Http2Server::Start(Http2Exchange& exchange) {
  exchange.arrival = now();
  exchange.limits = options_.limits;
  SpawnWorkers(1);
  if (workers_due_ == 0) return false;
  queue_.PushBack(exchange);
  ++queued_;
  Hold();
  return true;
}

void Http2Server::SpawnWorkers(size_t due) {
  while (workers_due_ < due && handlers_->Spawn({.name = "stream"}, [this] { Work(); }).ok())
    ++workers_due_;
}

// Handlers that never wait run one after another, on a stack that stays in the cache. Another fiber
// is always due while requests are queued, so one that waits holds up none; their number doubles.
void Http2Server::Work() {
  --workers_due_;
  for (size_t more = 2; queued_ > 0; more = 0) {
    Http2Exchange& exchange = *queue_.PopFront();
    --queued_;
    SpawnWorkers(std::min(queued_, std::max<size_t>(workers_due_ + more, 1)));
    // With no memory for that fiber, the client may try again.
    if (queued_ > 0 && workers_due_ == 0) exchange.Reset(Http2Error::kRefused);
    exchange.Answer(*handler_, options_);
    Release();
    if (queued_ % 4 == 1) CheckCancelled().IgnoreError();  // Only to yield.
  }
}

const Stream& Http2Exchange::stream() const { return server_.socket_; }
const SocketAddress& Http2Exchange::peer() const { return server_.peer_; }

void Http2Exchange::Recycle() {
  Http2Stream::Recycle();
  progress_ = {};
  aborted = dismissed = false;
}

void Http2Exchange::OnHead() {
  message.head_done = true;
  if (message.done) message.content_length = 0;
  progress_.in_use = server_.Start(*this);
  if (!progress_.in_use) Reset(Http2Error::kRefused);
}

// A handler whose reply is whole may have more to do.
void Http2Exchange::OnClose() {
  if (!progress_.in_use) {
    timer_.Stop();
    server_.Retire(*this);
    return;
  }
  if (finished() || (finishing() && ended_by_peer())) return;
  aborted = true;
  if (scope_ != nullptr) scope_->Cancel();
}

// Gives the request the form that it would have in HTTP/1.1.
void Http2Exchange::CheckHead() {
  Headers& headers = message.headers;
  size_t hosts = 0;
  size_t cookies = 0;
  for (const auto [name, value] : headers) {
    hosts += name == "host" ? 1 : 0;
    cookies += name == "cookie" ? 1 : 0;
    if (name == "host" && !IsAuthority(value)) Refuse(400, "the authority is malformed");
    if (name == "expect")
      progress_.owes_continue = !ended_by_peer() && SameName(value, "100-continue");
  }
  const std::string_view host =
      hosts > 1 || message.target.empty() ? headers.Get("host").value_or("") : "";
  if (message.method == "CONNECT") {
    message.target = host;
  } else if (!message.target.starts_with('/') &&
             (message.target != "*" || message.method != "OPTIONS")) {
    Refuse(400, "the target must be a path");
  }
  if (hosts > 1) headers.Set("host", host);  // The first is :authority.
  if (cookies <= 1) return;
  std::vector<std::string_view> crumbs;
  for (const auto [name, value] : headers) {
    if (name == "cookie") crumbs.push_back(value);
  }
  headers.Set("cookie", absl::StrJoin(crumbs, "; "));
}

void Http2Exchange::Answer(Handler handler, const ServerOptions& options) {
  bool left_behind = false;
  const absl::Status status = CatchExceptions([&] {
    if (aborted) return absl::OkStatus();
    CheckHead();
    Access::Answer(*this, handler, options);
    // The stream sends a short end by itself.
    left_behind = finishing() && ended_by_peer() && backlog() <= kTimedSlice;
    if (finishing() && !left_behind) AwaitFinished(limits.write_timeout).IgnoreError();
    return absl::OkStatus();
  });
  if (!status.ok()) net::ReportError(status);
  if (!left_behind && !finished() && !BeginWait().ok()) server_.cut_short_ = true;
  Discard();
  // After a whole reply, this only tells the client to stop sending.
  if (!left_behind) Reset(finished() ? Http2Error::kNone : Http2Error::kInternal);
  progress_.in_use = false;
  if (!open()) return OnClose();
  // In two steps, so that a reply which leaves at once needs no look at the clock.
  Loop& loop = CurrentLoop();
  timer_.StartAt(loop, arrival + kPrompt, [this, &loop] {
    timer_.Start(loop, limits.write_timeout, [this] { Reset(Http2Error::kInternal); });
  });
}

void Http2Exchange::Run(absl::FunctionRef<void()> answer) {
  WithScope([&](Scope& scope) {
    home.Enter(scope);
    scope_ = &scope;
    const absl::Cleanup leave = [this] { scope_ = nullptr; };
    answer();
  }).IgnoreError();
}

absl::StatusOr<size_t> Http2Exchange::Read(std::span<char> buffer) {
  if (buffer.empty()) return InvalidInput("read: the buffer is empty");
  WEFT_RETURN_IF_ERROR(BeginWait());
  size_t size = Take(buffer);
  if (size == 0 && !message.done && !message.refusal) {
    InviteBody();
    const uint64_t expected =
        message.content_length ? *message.content_length - progress_.body_read : buffer.size();
    const auto more = progress_.body_timeout.Run(limits.body_timeout, progress_.body_read,
                                                 [&] { return Await(buffer, expected); });
    if (!more) {
      Refuse(408, "the body took too long");
    } else if (more->ok()) {
      size = **more;
    } else if (open()) {
      return more->status();
    } else {
      // The client has left, perhaps after a whole reply. As with HTTP/1.1, a read that finds so
      // cancels the handler, and its error is then no news for the log.
      Dismiss();
      return Ended();
    }
  }
  progress_.body_read += size;
  if (progress_.body_read > limits.max_body_size) Refuse(413, TooLarge(limits.max_body_size));
  if (message.refusal) return Error(message.refusal->status, message.refusal->reason);
  return size;
}

void Http2Exchange::InviteBody() {
  if (std::exchange(progress_.owes_continue, false)) server_.SendInterim(*this, 100, {});
}

void Http2Exchange::Refuse(int status, std::string reason) {
  if (!message.refusal) message.refusal = {status, std::move(reason)};
  Discard();
}

absl::Status Http2Exchange::WriteInterim(int status, const Headers& headers) {
  if (aborted) return Ended();
  WEFT_RETURN_IF_ERROR(CheckHeadSize(headers));
  server_.SendInterim(*this, status, headers);
  return server_.Flush();
}

void Http2Exchange::WriteHead(int status, const Headers& headers, std::optional<uint64_t> length,
                              bool close) {
  if (const absl::Status fits = CheckHeadSize(headers); !fits.ok()) {
    net::ReportError(fits);
    Reset(Http2Error::kInternal);
    return;
  }
  const bool is_head = message.method == "HEAD";
  if (!HasBody(status)) length.reset();
  progress_.owes_continue = false;
  progress_.sends_body = HasBody(status) && !is_head;
  progress_.has_length = length.has_value();
  const absl::AlphaNum code(status);
  const absl::AlphaNum size(length.value_or(0));
  const Header first[] = {{":status", code.Piece()},
                          {length ? "content-length" : "", size.Piece()},
                          headers.Get("Date") ? Header() : Header{"date", CurrentDate()}};
  server_.SendReply(*this, first, headers, !progress_.sends_body || length == 0U);
  if (is_head) timer_.Start(CurrentLoop(), kPrompt, [this] { Dismiss(); });
  if (close) server_.Drain();
}

absl::Status Http2Exchange::Write(std::string_view bytes, bool last) {
  if (!progress_.sends_body) {
    if (progress_.dropped.Add(std::exchange(bytes, {}).size())) Dismiss();
    if (last) timer_.Stop();
  }
  if (aborted || dismissed) return Ended();
  if (absl::Status late = BeginWait(); !late.ok()) {
    if (!last && !progress_.late_writes.Allow(late, backlog())) {
      if (!finishing()) Abort();
      return late;
    }
    Queue(bytes);
  } else if (!bytes.empty()) {
    progress_.late_writes.Reset();
    if (absl::Status status = Send(bytes, limits.write_timeout); !status.ok()) {
      if (aborted) return Ended();
      Abort();
      return status;
    }
  }
  if (last && progress_.has_length) Finish({});
  return absl::OkStatus();
}

absl::Status Http2Exchange::End(const Headers& trailers) {
  if (aborted) return Ended();
  WEFT_RETURN_IF_ERROR(CheckHeadSize(trailers));
  timer_.Stop();
  Finish(trailers);
  return absl::OkStatus();
}

bool Http2Exchange::AwaitSent() {
  if (finishing() && AwaitFinished(limits.write_timeout).ok()) return server_.Flush().ok();
  Reset(Http2Error::kInternal);
  return false;
}

void Http2Exchange::Dismiss() {
  dismissed = true;
  if (scope_ != nullptr) scope_->Cancel();
}

}  // namespace

absl::Status ServeHttp2(Stream& stream, std::string_view unread, Handler handler,
                        const ServerOptions& options, const SocketAddress& peer, bool may_park) {
  if (may_park)
    return net::ConnectionState<Http2Server>(stream, unread, options, peer).Serve(handler, true);
  return std::make_unique<Http2Server>(stream, unread, options, peer)->Serve(handler, false);
}

bool ParkedAsHttp2() { return net::FindConnectionState<Http2Server>() != nullptr; }

}  // namespace weft::http::internal
