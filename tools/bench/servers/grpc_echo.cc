// Serves echo.proto on Weft. It takes the flags that all the tools do.

#include <string>

#include "absl/flags/flag.h"
#include "absl/status/status.h"
#include "weft/coro/status.h"
#include "weft/net/grpc/server.h"
#include "weft/net/http/tls_server.h"
#include "weft/tools/bench/servers/echo.weft.h"
#include "weft/tools/common/server_main.h"

ABSL_FLAG(std::string, identity, "", "Serves TLS with the certificate and key in this file.");

namespace weft::tools {
namespace {

using ::bench::Note;

class Echo final : public ::bench::EchoBase {
  absl::Status Say(grpc::ServerCall&, const Note& request, Note& reply) override {
    reply.set_text(request.text());
    return absl::OkStatus();
  }
};

class Streams final : public ::bench::StreamsBase {
  absl::Status Repeat(grpc::ServerCall&, const Note& note, grpc::Writer<Note>& replies) override {
    for (;;) WEFT_RETURN_IF_ERROR(replies.Write(note));
  }

  absl::Status Chat(grpc::ServerCall&, grpc::Reader<Note>& requests,
                    grpc::Writer<Note>& replies) override {
    for (Note note;;) {
      WEFT_ASSIGN_OR_RETURN(const bool more, requests.Read(note));
      if (!more) return absl::OkStatus();
      WEFT_RETURN_IF_ERROR(replies.Write(note));
    }
  }
};

absl::Status Main(Arguments) {
  Echo echo;
  Streams streams;
  grpc::Server server;
  server.AddService(echo).AddService(streams);
  const http::ServerOptions options{.serve = ServeOptionsFromFlags()};
  WEFT_ASSIGN_OR_RETURN(net::TcpListener listener, ListenAndAnnounce());
  const std::string file = absl::GetFlag(FLAGS_identity);
  if (file.empty()) return http::Serve(listener, server, options);
  WEFT_ASSIGN_OR_RETURN(const tls::Identity identity, tls::Identity::Load(file, file));
  WEFT_ASSIGN_OR_RETURN(const auto context, tls::ServerContext::Create({.identities = {identity}}));
  return http::ServeTls(listener, context, server, options);
}

}  // namespace

const Tool kTool = {.usage = "answers each gRPC call of bench.Echo with its request.",
                    .default_port = 50051,
                    .allocates_large_blocks = true};

}  // namespace weft::tools

int main(int argc, char** argv) { return weft::tools::ServerMain(argc, argv, weft::tools::Main); }
