// Where a channel's calls go, and how a connection is opened there.
//
// Threads: any.

#ifndef WEFT_NET_GRPC_INTERNAL_TARGET_H_
#define WEFT_NET_GRPC_INTERNAL_TARGET_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/loop/address.h"
#include "weft/net/address.h"
#include "weft/net/grpc/channel_options.h"
#include "weft/net/pool/pool.h"

namespace weft::grpc::internal {

class Target : public std::enable_shared_from_this<Target> {
 public:
  static absl::StatusOr<std::shared_ptr<const Target>> Create(std::string_view text,
                                                              ChannelOptions options);

  // For a loop's pool of connections, which keeps the target.
  net::pool::Pool::Options PoolOptions() const;

  std::string name;        // For messages.
  ChannelOptions options;  // Its `authority` is set.

 private:
  absl::Status Parse(std::string_view text);
  // Adds each address once. If one name of several fails, the others' are still added.
  absl::Status Resolve(std::vector<SocketAddress>& all) const;
  absl::StatusOr<std::unique_ptr<net::pool::Connection>> Connect(
      const SocketAddress& address) const;

  std::vector<net::HostAndPort> hosts_;
  std::string unix_name_;
  std::string tls_host_;
  std::optional<tls::ClientContext> tls_;
};

}  // namespace weft::grpc::internal

#endif  // WEFT_NET_GRPC_INTERNAL_TARGET_H_
