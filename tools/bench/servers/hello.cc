// Weft's "Hello, World!" over HTTP. It takes the flags that all the tools do.

#include "weft/coro/status.h"
#include "weft/net/http/server.h"
#include "weft/tools/common/server_main.h"

namespace weft::tools {
namespace {

absl::Status Hello(http::Request&, http::Response& response) {
  response.AddHeader("Content-Type", "text/plain");
  return response.Send("Hello, World!");
}

absl::Status Main(Arguments) {
  WEFT_ASSIGN_OR_RETURN(net::TcpListener listener, ListenAndAnnounce("http"));
  return http::Serve(listener, Hello);
}

}  // namespace

const Tool kTool = {.usage = "answers every HTTP request with a greeting.", .default_port = 8080};

}  // namespace weft::tools

int main(int argc, char** argv) { return weft::tools::ServerMain(argc, argv, weft::tools::Main); }
