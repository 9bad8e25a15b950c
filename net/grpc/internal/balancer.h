// One loop's connections to a channel's servers. Calls go to the addresses in turn. Daemons look
// the name up and connect, so that no caller's cancellation undoes that for the others.
//
// Threads: the loop's. Any thread may release it.

#ifndef WEFT_NET_GRPC_INTERNAL_BALANCER_H_
#define WEFT_NET_GRPC_INTERNAL_BALANCER_H_

#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/coro/support/condition.h"
#include "weft/loop/address.h"
#include "weft/loop/instant.h"
#include "weft/net/grpc/internal/target.h"
#include "weft/net/http/internal/http2/client.h"

namespace weft::grpc::internal {

class Balancer : public std::enable_shared_from_this<Balancer> {
 public:
  explicit Balancer(std::shared_ptr<const Target> target) : target_(std::move(target)) {}

  // A connection that has room, until the caller next waits.
  absl::StatusOr<http::internal::Http2Client*> Pick(bool wait_for_ready);

 private:
  struct Backend {
    SocketAddress address;
    std::vector<std::shared_ptr<http::internal::Http2Client>> connections;
    bool connecting = false;
    bool removed = false;  // The name no longer has this address.
    absl::Duration backoff;
    Instant retry_at = Instant::Past();
    uint64_t last_failure = 0;
  };

  http::internal::Http2Client* FindRoom(Backend& backend);
  // Runs `work` in a daemon, with `busy` set meanwhile.
  void Start(std::string_view name, bool& busy, absl::AnyInvocable<void()> work);
  void Resolve();
  void Connect(Backend& backend);
  Instant BackOff(absl::Duration& backoff, const absl::Status& why);
  void DoubtAddresses();

  const std::shared_ptr<const Target> target_;
  std::vector<std::shared_ptr<Backend>> backends_;
  size_t next_ = 0;
  bool resolving_ = false;
  absl::Duration resolve_backoff_;
  Instant resolved_at_;
  Instant resolve_at_ = Instant::Past();
  uint64_t failures_ = 0;  // It numbers them.
  uint64_t last_resolve_failure_ = 0;
  absl::Status last_failure_;
  support::Condition changed_;
};

}  // namespace weft::grpc::internal

#endif  // WEFT_NET_GRPC_INTERNAL_BALANCER_H_
