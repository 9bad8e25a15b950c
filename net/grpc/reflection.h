// The standard reflection service, so that tools such as grpcurl need no .proto files.
//
//   weft::grpc::Reflection reflection(server);
//
// It shows any client the definitions of every message that is linked into the program.
//
// Threads: any.
// Lifetime: it lasts while the server is served.

#ifndef WEFT_NET_GRPC_REFLECTION_H_
#define WEFT_NET_GRPC_REFLECTION_H_

#include "absl/status/status.h"
#include "weft/net/grpc/reflection.weft.h"
#include "weft/net/grpc/server.h"

namespace weft::grpc {

class Reflection final : private ::grpc::reflection::v1::ServerReflectionBase {
 public:
  // Adds itself to `server`, as v1 and as v1alpha.
  explicit Reflection(Server& server);

 private:
  using Request = ::grpc::reflection::v1::ServerReflectionRequest;
  using Response = ::grpc::reflection::v1::ServerReflectionResponse;

  absl::Status ServerReflectionInfo(ServerCall& call, Reader<Request>& requests,
                                    Writer<Response>& responses) override;
  // False if what was asked for is not known.
  bool Answer(const Request& request, Response& response) const;

  const Server& server_;
};

}  // namespace weft::grpc

#endif  // WEFT_NET_GRPC_REFLECTION_H_
