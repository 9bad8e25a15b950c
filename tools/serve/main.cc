// An HTTP file server.

#include "weft/coro/status.h"
#include "weft/net/http/server.h"
#include "weft/tools/common/server_main.h"
#include "weft/tools/serve/file_handler.h"
#include "weft/tools/serve/site.h"

namespace weft::tools {
namespace {

absl::Status Main(Arguments arguments) {
  WEFT_ASSIGN_OR_RETURN(const Site site, Site::Open(arguments.empty() ? "." : arguments[0]));
  WEFT_ASSIGN_OR_RETURN(net::TcpListener listener, ListenAndAnnounce("http"));
  return http::Serve(listener, [&site](http::Request& request, http::Response& response) {
    return ServeFile(site, request, response);
  });
}

}  // namespace

const Tool kTool = {.usage =
                        "serves the files in a directory over HTTP.\n\n"
                        "  serve [flags] [DIRECTORY]",
                    .default_port = 8080,
                    .max_arguments = 1};

}  // namespace weft::tools

int main(int argc, char** argv) { return weft::tools::ServerMain(argc, argv, weft::tools::Main); }
