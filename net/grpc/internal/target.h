// Where a channel's calls go, and how a connection is opened there.
//
// Threads: any. Resolve and Connect need a fiber.

#ifndef WEFT_NET_GRPC_INTERNAL_TARGET_H_
#define WEFT_NET_GRPC_INTERNAL_TARGET_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/cancel.h"
#include "weft/coro/stream.h"
#include "weft/loop/address.h"
#include "weft/net/address.h"
#include "weft/net/grpc/channel_options.h"
#include "weft/net/http/internal/http2/client.h"

namespace weft::grpc::internal {

class Target {
 public:
  static absl::StatusOr<std::shared_ptr<const Target>> Create(std::string_view text,
                                                              ChannelOptions options);

  // Adds each address once. If one name of several fails, the others' are still added.
  absl::Status Resolve(std::vector<SocketAddress>& all) const;
  absl::StatusOr<std::shared_ptr<http::internal::Http2Client>> Connect(
      const SocketAddress& address, std::function<void()> on_change) const;

  std::string name;           // For messages.
  ChannelOptions options;     // Its `authority` is set.
  const CancelHandle closer;  // Ends the channel's daemons.

 private:
  absl::Status Parse(std::string_view text);
  absl::StatusOr<std::shared_ptr<Stream>> Open(const SocketAddress& address) const;

  std::vector<net::HostAndPort> hosts_;
  std::string unix_name_;
  std::string tls_host_;
  std::optional<tls::ClientContext> tls_;
};

}  // namespace weft::grpc::internal

#endif  // WEFT_NET_GRPC_INTERNAL_TARGET_H_
