// The standard health service, grpc.health.v1.Health, for load balancers and Kubernetes' probes.
//
//   weft::grpc::Health health(server);
//   health.Set("shop.Orders", database_is_up);
//
// The server as a whole, which is named "", and each of its services are serving until Set says
// otherwise. Once the server drains nothing is, and watches end. Checks are never shed.
//
// Threads: any.
// Lifetime: it lasts while the server is served.

#ifndef WEFT_NET_GRPC_HEALTH_H_
#define WEFT_NET_GRPC_HEALTH_H_

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "weft/coro/event.h"
#include "weft/net/grpc/health.weft.h"
#include "weft/net/grpc/server.h"

namespace weft::grpc {

class Health final : private ::grpc::health::v1::HealthBase {
 public:
  // Adds itself to `server`.
  explicit Health(Server& server);

  void Set(std::string_view service, bool serving);

 private:
  using Request = ::grpc::health::v1::HealthCheckRequest;
  using Response = ::grpc::health::v1::HealthCheckResponse;

  absl::Status Check(ServerCall& call, const Request& request, Response& response) override;
  absl::Status Watch(ServerCall& call, const Request& request,
                     Writer<Response>& responses) override;
  // With the event that is set at the next change.
  std::pair<Response::ServingStatus, std::shared_ptr<Event>> StatusOf(const std::string& service);

  const Server& server_;
  std::mutex mutex_;  // Guards the rest.
  std::map<std::string, bool> serving_;
  std::shared_ptr<Event> changed_ = std::make_shared<Event>();
};

}  // namespace weft::grpc

#endif  // WEFT_NET_GRPC_HEALTH_H_
