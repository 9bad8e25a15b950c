#include "weft/net/grpc/channel.h"

#include <array>
#include <atomic>
#include <forward_list>
#include <mutex>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/grpc/internal/client_stream.h"
#include "weft/net/grpc/internal/target.h"
#include "weft/net/pool/group.h"
#include "weft/net/pool/pool.h"

namespace weft::grpc {

class Channel::State {
 public:
  explicit State(std::shared_ptr<const internal::Target> its_target)
      : target(std::move(its_target)) {}
  ~State() {
    for (const Entry& entry : entries_) entry.group->Close();
  }

  // Each loop has a pool of its own, so that no call waits for another loop's lock. Several
  // runtimes may share a channel, so the loop's number is only a hint.
  net::pool::Pool& local() {
    const Loop* const loop = &CurrentLoop();
    std::atomic<const Entry*>& bucket = buckets_[CurrentLoopIndex() % buckets_.size()];
    for (const Entry* each = bucket.load(std::memory_order_acquire); each != nullptr;
         each = each->next) {
      if (each->loop == loop) return *each->pool;
    }
    const std::lock_guard lock(mutex_);
    const auto group = std::make_shared<net::pool::Group>(net::pool::Group::Options());
    entries_.push_front({loop, group,
                         std::make_shared<net::pool::Pool>(group, target->PoolOptions()),
                         bucket.load(std::memory_order_relaxed)});
    bucket.store(&entries_.front(), std::memory_order_release);
    return *entries_.front().pool;
  }

  const std::shared_ptr<const internal::Target> target;

 private:
  struct Entry {
    const Loop* loop;
    std::shared_ptr<net::pool::Group> group;
    std::shared_ptr<net::pool::Pool> pool;
    const Entry* next;
  };

  std::array<std::atomic<const Entry*>, 64> buckets_{};
  std::mutex mutex_;  // For adding.
  std::forward_list<Entry> entries_;
};

namespace {

absl::Status Intercept(absl::Span<const ClientInterceptor> interceptors, ClientCall& call,
                       absl::FunctionRef<absl::Status()> last) {
  if (interceptors.empty()) return last();
  return interceptors[0](call, [&] { return Intercept(interceptors.subspan(1), call, last); });
}

}  // namespace

absl::StatusOr<Channel> Channel::Create(std::string_view target, ChannelOptions options) {
  WEFT_ASSIGN_OR_RETURN(auto parsed, internal::Target::Create(target, std::move(options)));
  return Channel(std::make_shared<State>(std::move(parsed)));
}

absl::Status Channel::Call(std::string_view method, const CallOptions& options,
                           const internal::Message* request, internal::Message* reply,
                           Body body) const {
  const internal::Target& target = *state_->target;
  auto attempt = [&](const CallOptions& final) {
    internal::ClientStream stream(target, state_->local(), method, final);
    absl::Status status = stream.Exchange(request, reply, body);
    // A status from the server, or of the caller's own, may be passed on to another client.
    if (status.ok() || !IsFromDependency(status)) return status;
    return Annotate(status, absl::StrCat("gRPC to ", target.name, ": ", EscapeForLog(method)));
  };
  if (target.options.interceptors.empty()) return attempt(options);

  ReplyInfo info;
  ClientCall call{method, request != nullptr && reply != nullptr, options};
  if (options.reply == nullptr) call.options.reply = &info;
  std::optional<absl::Status> earlier;
  return Intercept(target.options.interceptors, call, [&] {
    // A stream's function has already taken or given messages.
    if (!earlier || call.unary) earlier = attempt(call.options);
    return *earlier;
  });
}

}  // namespace weft::grpc
