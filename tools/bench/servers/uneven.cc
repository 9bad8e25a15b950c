// A service whose requests differ in cost, written the obvious way. It takes the flags that all the
// tools do.

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/flags/flag.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/status.h"
#include "weft/net/grpc/server.h"
#include "weft/net/http/tls_server.h"
#include "weft/tools/bench/servers/echo.weft.h"
#include "weft/tools/bench/servers/uneven_work.h"
#include "weft/tools/common/server_main.h"

ABSL_FLAG(std::string, identity, "", "Serves TLS with the certificate and key in this file.");

namespace weft::tools {
namespace {

using ::bench::Note;

absl::StatusOr<std::string> Answer(std::string_view steps) {
  uint32_t count = 0;
  if (!absl::SimpleAtoi(steps, &count)) return absl::InvalidArgumentError("steps is not a number");
  return absl::StrCat(bench::Compute(count));
}

class Work final : public ::bench::WorkBase {
  absl::Status Cheap(grpc::ServerCall& call, const Note& request, Note& reply) override {
    return Compute(call, request, reply);
  }
  absl::Status Compute(grpc::ServerCall&, const Note& request, Note& reply) override {
    WEFT_ASSIGN_OR_RETURN(*reply.mutable_text(), Answer(request.text()));
    return absl::OkStatus();
  }
};

absl::Status Main(Arguments) {
  Work work;
  grpc::Server server;
  server.AddService(work);
  for (const char* pattern : {"/cheap/{steps}", "/compute/{steps}"}) {
    server.Add("GET", pattern, [](http::Request& request, http::Response& response) {
      WEFT_ASSIGN_OR_RETURN(const std::string answer, Answer(request.parameter("steps")));
      return response.Send(answer);
    });
  }
  WEFT_ASSIGN_OR_RETURN(net::TcpListener listener, ListenAndAnnounce());
  const std::string file = absl::GetFlag(FLAGS_identity);
  if (file.empty()) return http::Serve(listener, server);
  WEFT_ASSIGN_OR_RETURN(const tls::Identity identity, tls::Identity::Load(file, file));
  WEFT_ASSIGN_OR_RETURN(const auto context, tls::ServerContext::Create({.identities = {identity}}));
  return http::ServeTls(listener, context, server);
}

}  // namespace

const Tool kTool = {.usage = "serves /cheap/STEPS, /compute/STEPS and the gRPC service bench.Work.",
                    .default_port = 8080};

}  // namespace weft::tools

int main(int argc, char** argv) { return weft::tools::ServerMain(argc, argv, weft::tools::Main); }
