// An HTTP file server.

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/log.h"
#include "weft/coro/metrics.h"
#include "weft/coro/patterns.h"
#include "weft/coro/signals.h"
#include "weft/coro/status.h"
#include "weft/net/http/server.h"
#include "weft/net/http/tls_server.h"
#include "weft/tools/common/flags.h"
#include "weft/tools/common/metrics.h"
#include "weft/tools/common/server_main.h"
#include "weft/tools/serve/access_log.h"
#include "weft/tools/serve/file_handler.h"
#include "weft/tools/serve/site.h"

WEFT_REPEATED_FLAG(
    tls_cert,
    "Serves HTTPS with this certificate chain. Repeat it and --tls_key for more names or "
    "types of key. SIGHUP reloads them.");
WEFT_REPEATED_FLAG(tls_key, "The private key of --tls_cert, which may be the same file.");
ABSL_FLAG(std::string, tls_min_version, "1.2", "1.2 or 1.3.");
ABSL_FLAG(std::string, access_log, "",
          "Appends a line for each request to this file, or - for standard output. SIGHUP opens "
          "it again.");

namespace weft::tools {
namespace {

absl::StatusOr<tls::ServerOptions> LoadTlsOptions() {
  const std::vector<std::string> certificates = AllValues(FLAGS_tls_cert);
  const std::vector<std::string> keys = AllValues(FLAGS_tls_key);
  if (certificates.size() != keys.size())
    return absl::InvalidArgumentError("--tls_cert and --tls_key go together");
  const std::string version = absl::GetFlag(FLAGS_tls_min_version);
  if (version != "1.2" && version != "1.3")
    return absl::InvalidArgumentError("--tls_min_version is 1.2 or 1.3");
  if (version == "1.3" && keys.empty())
    return absl::InvalidArgumentError("--tls_min_version needs --tls_cert and --tls_key");
  tls::ServerOptions options{.min_version =
                                 version == "1.3" ? tls::Version::kTls13 : tls::Version::kTls12};
  for (size_t i = 0; i < keys.size(); ++i) {
    if (certificates[i].empty() || keys[i].empty())
      return absl::InvalidArgumentError("--tls_cert and --tls_key cannot be empty");
    WEFT_ASSIGN_OR_RETURN(options.identities.emplace_back(),
                          tls::Identity::Load(certificates[i], keys[i]));
  }
  return options;
}

absl::Status ReloadOnSighup(AccessLog& log, std::optional<tls::ServerContext>& context) {
  Signals signals;
  WEFT_RETURN_IF_ERROR(signals.Watch({SIGHUP}));
  for (;;) {
    WEFT_RETURN_IF_ERROR(signals.Next().status());
    if (const absl::Status status = log.Reopen(); !status.ok())
      LogWarning(Annotate(status, "keeping the old access log").message());
    if (!context) continue;
    const absl::StatusOr<tls::ServerOptions> options = LoadTlsOptions();
    const absl::Status status = options.ok() ? context->Reload(*options) : options.status();
    LogWarning(status.ok() ? "reloaded the certificate"
                           : Annotate(status, "keeping the old certificate").message());
  }
}

class FileServer {
 public:
  FileServer(const Site& site, AccessLog& log) : site_(site), log_(log) {
    const metrics::Family<metrics::Counter> responses("serve_responses_total",
                                                      "Responses, by class of status.", {"class"});
    for (const char* kind : {"2xx", "3xx", "4xx", "5xx"})
      responses_.push_back(responses.With({kind}));
    options_.on_response = [this](const http::Request& request, const http::Response& response) {
      responses_[response.status() / 100 - 2].Add();
      bytes_.Add(static_cast<double>(response.bytes_written()));
      log_.Record(request, response);
    };
  }

  absl::Status Run(const tls::ServerContext* context) {
    auto handler = [this](http::Request& request, http::Response& response) {
      return ServeFile(site_, request, response);
    };
    return ServeWithMetrics(context != nullptr ? "https" : "http", [&](net::TcpListener& listener) {
      return context != nullptr ? http::ServeTls(listener, *context, handler, options_)
                                : http::Serve(listener, handler, options_);
    });
  }

 private:
  const Site& site_;
  AccessLog& log_;
  http::ServerOptions options_{.serve = ServeOptionsFromFlags()};
  std::vector<metrics::Counter> responses_;
  const metrics::Counter bytes_{"serve_body_bytes_total", "Bytes of bodies sent."};
};

absl::Status Main(Arguments arguments) {
  WEFT_ASSIGN_OR_RETURN(const Site site, Site::Open(arguments.empty() ? "." : arguments[0]));
  AccessLog log;
  if (const std::string path = absl::GetFlag(FLAGS_access_log); !path.empty())
    WEFT_RETURN_IF_ERROR(log.Open(path));
  WEFT_ASSIGN_OR_RETURN(const tls::ServerOptions tls_options, LoadTlsOptions());
  std::optional<tls::ServerContext> context;
  if (!tls_options.identities.empty()) {
    WEFT_ASSIGN_OR_RETURN(context, tls::ServerContext::Create(tls_options));
  }
  FileServer server(site, log);
  auto serve = [&] {
    return WithService([&] { return ReloadOnSighup(log, context); },
                       [&] { return server.Run(context ? &*context : nullptr); });
  };
  return WithService([&] { return log.Run(); },
                     [&] { return WithService([&] { return site.CloseUnused(); }, serve); });
}

}  // namespace

const Tool kTool = {
    .usage = "serves the files in a directory over HTTP.\n\n  serve [flags] [DIRECTORY]",
    .default_port = 8080,
    .max_arguments = 1};

}  // namespace weft::tools

int main(int argc, char** argv) { return weft::tools::ServerMain(argc, argv, weft::tools::Main); }
