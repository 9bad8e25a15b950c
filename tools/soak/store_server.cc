// Serves store.proto for the soak, and its metrics at /metrics on the same port. It takes the flags
// that all the tools do.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/loop/testing/backends.h"
#include "weft/net/grpc/server.h"
#include "weft/net/http/metrics.h"
#include "weft/net/http/server.h"
#include "weft/tools/common/server_main.h"
#include "weft/tools/soak/store.weft.h"

ABSL_FLAG(size_t, memory_budget, weft::net::ServeOptions().memory_budget, "In bytes.");

namespace weft::tools {
namespace {

using ::soak::Order;
using ::soak::Piece;
using ::soak::Receipt;

class Store final : public ::soak::StoreBase {
 public:
  Store() {
    for (int log_size = 0; log_size <= 20; ++log_size)
      pieces_.emplace_back().set_data(testing::Pattern(size_t{1} << log_size));
  }

 private:
  absl::Status Echo(grpc::ServerCall&, const Piece& request, Piece& reply) override {
    reply = request;
    return absl::OkStatus();
  }

  absl::Status Hang(grpc::ServerCall&, const Piece&, Piece&) override {
    return Sleep(absl::InfiniteDuration());
  }

  absl::Status Download(grpc::ServerCall&, const Order& order,
                        grpc::Writer<Piece>& replies) override {
    if (order.log_size() >= pieces_.size()) return absl::InvalidArgumentError("it is too large");
    for (uint32_t i = 0; i < order.pieces(); ++i)
      WEFT_RETURN_IF_ERROR(replies.Write(pieces_[order.log_size()]));
    return absl::OkStatus();
  }

  absl::Status Upload(grpc::ServerCall&, grpc::Reader<Piece>& requests, Receipt& receipt) override {
    for (Piece piece;;) {
      WEFT_ASSIGN_OR_RETURN(const bool more, requests.Read(piece));
      if (!more) return absl::OkStatus();
      receipt.set_bytes(receipt.bytes() + piece.data().size());
    }
  }

  absl::Status Chat(grpc::ServerCall&, grpc::Reader<Piece>& requests,
                    grpc::Writer<Piece>& replies) override {
    for (Piece piece;;) {
      WEFT_ASSIGN_OR_RETURN(const bool more, requests.Read(piece));
      if (!more) return absl::OkStatus();
      WEFT_RETURN_IF_ERROR(replies.Write(piece));
    }
  }

  // Downloads share these, so all the memory that a stalled reader costs is Weft's own.
  std::vector<Piece> pieces_;
};

absl::Status Main(Arguments) {
  Store store;
  grpc::Server server;
  server.AddService(store);
  server.Add("GET", "/metrics", http::SendMetrics);
  http::ServerOptions options{.serve = ServeOptionsFromFlags()};
  options.serve.memory_budget = absl::GetFlag(FLAGS_memory_budget);
  WEFT_ASSIGN_OR_RETURN(net::TcpListener listener, ListenAndAnnounce());
  return http::Serve(listener, server, options);
}

}  // namespace

const Tool kTool = {.usage = "answers the soak's gRPC calls.", .default_port = 50051};

}  // namespace weft::tools

int main(int argc, char** argv) { return weft::tools::ServerMain(argc, argv, weft::tools::Main); }
