#include "weft/net/http/internal/server/http2_server.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/idle.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"
#include "weft/net/http/internal/server/http2_workers.h"
#include "weft/net/internal/memory_account.h"
#include "weft/net/linger.h"
#include "weft/net/park.h"
#include "weft/net/serve.h"
#include "weft/net/unix.h"

namespace weft::http::internal {
namespace {

constexpr absl::Duration kWatchPeriod = absl::Seconds(1);
// A client that takes less of its waiting output than this in a period has stopped reading.
constexpr int64_t kLeastProgress = 4096;
// When the budget is nearly used up, a client that would need longer than this is too slow.
constexpr int64_t kPeriodsToTakeAll = 30;

Http2Settings SettingsOf(const Stream& stream, const Limits& limits) {
  return {.server = true,
          .local = dynamic_cast<const net::UnixStream*>(&stream) != nullptr,
          .max_streams = limits.max_streams,
          .max_header_size = limits.max_header_size,
          .header_timeout = limits.header_timeout,
          .idle_timeout = limits.idle_timeout,
          .write_timeout = limits.write_timeout,
          .keep_alive = {.first_ping = absl::Minutes(1),
                         .interval = absl::Minutes(1),
                         .timeout = limits.write_timeout}};
}

}  // namespace

// The exchanges that one loop's connections have finished with.
class SpareExchanges {
 public:
  ~SpareExchanges() {
    while (const Http2Exchange* const exchange = spares_.PopFront()) delete exchange;
  }

  // The caller gives it back to Keep.
  Http2Exchange* Take() {
    if (spares_.empty()) return new Http2Exchange();
    --count_;
    Http2Exchange* const exchange = spares_.PopFront();
    if (!spares_.empty()) spares_.front()->Prefetch();
    return exchange;
  }

  // The exchange is still running one of its methods, so it is an older one that may be deleted.
  void Keep(Http2Exchange& exchange) {
    spares_.PushFront(exchange);
    if (count_ < kMost) {
      ++count_;
    } else {
      Http2Exchange* const oldest = spares_.back();
      oldest->ListNode<Http2Workers>::Unlink();
      delete oldest;
    }
  }

 private:
  static constexpr size_t kMost = 1024;

  List<Http2Exchange, Http2Workers> spares_;
  size_t count_ = 0;
};

struct Http2Server::Busy {
  const std::shared_ptr<SpareExchanges> spares = SharedOnLoop<SpareExchanges>();
  std::optional<Http2Workers> workers;

  Loop& loop = CurrentLoop();
  std::string date;
  uint64_t date_turn = UINT64_MAX;

  Scope* scope = nullptr;
  bool watches_memory = false;
  const CancelHandle ended;  // Ends that watch.

  // Troubles are met in callbacks, where the user's `on_error` cannot be called. Until they are
  // reported, the first of each code is kept, with how many there were.
  std::map<absl::StatusCode, std::pair<absl::Status, size_t>> troubles;
};

Http2Server::Http2Server(Stream& stream, std::string_view unread, const ServerOptions& options,
                         const SocketAddress& peer)
    : Http2Connection(stream, SettingsOf(stream, options.limits), unread,
                      net::internal::MemoryAccount::Open()),
      options_(options),
      peer_(peer) {}

absl::Status Http2Server::Serve(Handler handler, bool may_park) {
  // Run pauses after a second of idleness, which counts towards parking, or to park at once.
  absl::Duration waited = absl::ZeroDuration();
  while (state() != State::kClosed) {
    if (has_run_ && !has_work()) WEFT_RETURN_IF_ERROR(AwaitRequest(waited));
    ServeWhileBusy(handler, may_park);
    has_run_ = true;
    waited = kIdleAfter;
  }
  return cut_short_ ? CheckCancelled() : absl::OkStatus();
}

// It fails only if the connection is to be parked.
absl::Status Http2Server::AwaitRequest(absl::Duration waited) {
  const absl::StatusOr<bool> more = net::WaitOrPark(socket_, idle_until() - Now(), waited);
  if (!more.ok() && net::IsParking(more.status())) return more.status();
  if (more.value_or(true)) return absl::OkStatus();
  // Clients that wait for a descriptor cannot also wait for this one to answer a PING.
  expired_early_ = !net::Draining() && Now() < idle_until();
  if (expired_early_) {
    StopAccepting();
  } else {
    Drain();
  }
  return absl::OkStatus();
}

void Http2Server::ServeWhileBusy(Handler handler, bool may_park) {
  const auto binding = net::internal::current_account.Bind(holdings_.account());
  Spreader* const spreader = may_park ? net::internal::CurrentSpreader() : nullptr;
  auto answer = [this, handler, spreader](Http2Exchange& exchange) {
    exchange.spreader = spreader;
    exchange.Answer(handler);
    const bool ends_batch = !busy_->workers->has_queue();
    if (spreader != nullptr && ends_batch && net::ShouldPark()) PauseWhenIdle();
    Release();
  };
  Busy busy;
  busy_ = &busy;
  const absl::Cleanup leave = [this] { busy_ = nullptr; };
  WithScope([&](Scope& scope) {
    busy.scope = &scope;
    busy.workers.emplace(scope, options_, holdings_, answer);
    const net::OnDrain on_drain([this] { Drain(); });
    Run(may_park);
    busy.ended.Cancel();
    ReportTrouble();
    // The client may still be sending credit, and closing would then reset its last replies.
    if (state() == State::kClosed && !socket_.aborted())
      net::Linger(socket_, expired_early_ ? absl::ZeroDuration() : absl::Seconds(1));
  }).IgnoreError();
}

Http2Stream* Http2Server::NewStream() {
  Http2Exchange* const exchange = busy_->spares->Take();
  exchange->Begin(*this);
  return exchange;
}

std::string_view Http2Server::Date() {
  const uint64_t turn = busy_->loop.turns();
  if (std::exchange(busy_->date_turn, turn) != turn) busy_->date = CurrentDate();
  return busy_->date;
}

bool Http2Server::Enqueue(Http2Exchange& exchange) {
  exchange.arrival = last_receipt();
  exchange.limits = options_.limits;
  exchange.max_reply_header_size = peer_max_header_size();
  if (!busy_->workers->Add(exchange)) return false;
  Hold();
  return true;
}

void Http2Server::Withdraw(Http2Exchange& exchange) {
  busy_->workers->Remove(exchange);
  Release();
}

void Http2Server::TakeBack(Http2Exchange& exchange) {
  busy_->spares->Keep(exchange);
  busy_->workers->Retry();
}

void Http2Server::OnPeerFault(const absl::Status& why) { NoteTrouble(why); }

void Http2Server::NoteTrouble(const absl::Status& trouble) {
  auto& [first, count] = busy_->troubles[trouble.code()];
  first.Update(trouble);
  ++count;
}

void Http2Server::ReportTrouble() {
  while (!busy_->troubles.empty()) {
    const auto [first, count] = busy_->troubles.extract(busy_->troubles.begin()).mapped();
    std::string who = absl::StrCat("the client ", peer_.ToString());
    if (count > 1) absl::StrAppend(&who, " (and ", count - 1, " more times)");
    net::ReportError(Annotate(first, who));
  }
}

void Http2Server::AfterInput() {
  if (holdings_.HasTooMuchInput()) DropInputOverBudget();
  ReportTrouble();
}

// A stream's first window is given before it is known whether the budget will have room, so input
// can only be dropped once it is here. The newest requests go, since the oldest are nearest their
// end.
void Http2Server::DropInputOverBudget() {
  for (Http2Exchange* const exchange : NewestFirst()) {
    if (!holdings_.HasTooMuchInput()) return;
    if (exchange->unread_beyond_growth() == 0) continue;
    exchange->RefuseAsOverload();
    NoteTrouble(Annotate(holdings_.account()->Exhausted(), "an upload was refused"));
  }
}

std::vector<Http2Exchange*> Http2Server::NewestFirst() {
  std::vector<Http2Exchange*> exchanges;
  for (Http2Stream& stream : streams_) exchanges.push_back(static_cast<Http2Exchange*>(&stream));
  std::ranges::reverse(exchanges);
  return exchanges;
}

void Http2Server::WatchMemory() {
  if (busy_->watches_memory || holdings_.account() == nullptr) return;
  auto watch = [this] {
    const CancelOn block(busy_->ended);
    const absl::Cleanup end = [this] { busy_->watches_memory = false; };
    CheckMemoryWhileHeld();
  };
  busy_->watches_memory = busy_->scope->Spawn({.name = "HTTP/2 memory watch"}, watch).ok();
}

void Http2Server::CheckMemoryWhileHeld() {
  do {
    const uint64_t before = Delivered();
    const Instant due = Now() + kWatchPeriod;
    if (!Sleep(kWatchPeriod).ok()) return;
    // A loop that was held has read nothing, and written nothing for the client to take.
    if (Now() < due + kWatchPeriod / 2) {
      for (Http2Stream& stream : streams_) stream.ShrinkUnusedWindow();
      DropOutputOverBudget(static_cast<int64_t>(Delivered() - before));
    }
    busy_->workers->Retry();
    ReportTrouble();
  } while (holdings_.output_is_charged() || holdings_.has_grown_windows());
}

void Http2Server::DropOutputOverBudget(int64_t taken) {
  const net::internal::MemoryAccount& account = *holdings_.account();
  if (taken < kLeastProgress && busy_->workers->holds_back()) {
    busy_->workers->RefuseQueued();
    NoteTrouble(Annotate(account.Exhausted(), "it does not read, so its requests were refused"));
  }
  if (!holdings_.output_is_charged() || !account.CrowdsOthers()) return;
  if (taken >= static_cast<int64_t>(account.held()) / kPeriodsToTakeAll) return;
  // The memory comes back only when the handlers have run, so a half goes in each period.
  size_t excess = account.held() / 2;
  for (Http2Exchange* const exchange : NewestFirst()) {
    const size_t backlog = exchange->backlog();
    if (backlog == 0 || excess == 0) continue;
    exchange->ResetAsOverload();
    excess -= std::min(excess, backlog);
    NoteTrouble(Annotate(account.Exhausted(), "it reads too slowly, so a reply was reset"));
  }
}

absl::Status ServeHttp2(Stream& stream, std::string_view unread, Handler handler,
                        const ServerOptions& options, const SocketAddress& peer, bool may_park) {
  if (may_park)
    return net::ConnectionState<Http2Server>(stream, unread, options, peer).Serve(handler, true);
  return std::make_unique<Http2Server>(stream, unread, options, peer)->Serve(handler, false);
}

bool ParkedAsHttp2() { return net::FindConnectionState<Http2Server>() != nullptr; }

}  // namespace weft::http::internal
