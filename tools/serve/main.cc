// An HTTP file server.

#include <array>
#include <atomic>
#include <csignal>
#include <optional>
#include <string>

#include "absl/flags/flag.h"
#include "absl/log/absl_log.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/patterns.h"
#include "weft/coro/signals.h"
#include "weft/coro/status.h"
#include "weft/net/http/server.h"
#include "weft/net/http/tls_server.h"
#include "weft/tools/common/metrics.h"
#include "weft/tools/common/server_main.h"
#include "weft/tools/serve/access_log.h"
#include "weft/tools/serve/file_handler.h"
#include "weft/tools/serve/site.h"

ABSL_FLAG(std::string, tls_cert, "",
          "Serves HTTPS with this PEM certificate chain. SIGHUP reloads it.");
ABSL_FLAG(std::string, tls_key, "", "The PEM private key of --tls_cert.");
ABSL_FLAG(std::string, access_log, "",
          "Appends a line for each request to this file, or - for standard output.");

namespace weft::tools {
namespace {

absl::StatusOr<tls::ServerOptions> LoadTlsOptions() {
  const std::string certificate = absl::GetFlag(FLAGS_tls_cert);
  const std::string key = absl::GetFlag(FLAGS_tls_key);
  if (certificate.empty() || key.empty())
    return absl::InvalidArgumentError("--tls_cert and --tls_key go together");
  WEFT_ASSIGN_OR_RETURN(tls::Identity identity, tls::Identity::Load(certificate, key));
  return tls::ServerOptions{.identities = {std::move(identity)}, .alpn = {"http/1.1", "http/1.0"}};
}

absl::Status ReloadOnSighup(tls::ServerContext& context) {
  Signals signals;
  WEFT_RETURN_IF_ERROR(signals.Watch({SIGHUP}));
  for (;;) {
    WEFT_RETURN_IF_ERROR(signals.Next().status());
    const absl::StatusOr<tls::ServerOptions> options = LoadTlsOptions();
    const absl::Status status = options.ok() ? context.Reload(*options) : options.status();
    ABSL_LOG(INFO) << (status.ok() ? "reloaded the certificate" : "keeping the old certificate: ")
                   << status.message();
  }
}

class FileServer {
 public:
  FileServer(const Site& site, AccessLog& log) : site_(site), log_(log) {
    options_.on_response = [this](const http::Request& request, const http::Response& response) {
      responses_[response.status() / 100 - 1].fetch_add(1, std::memory_order_relaxed);
      bytes_.fetch_add(response.bytes_written(), std::memory_order_relaxed);
      log_.Record(request, response.status(), response.bytes_written());
    };
  }

  absl::Status Run(const tls::ServerContext* context) {
    auto handler = [this](http::Request& request, http::Response& response) {
      return ServeFile(site_, request, response);
    };
    return ServeWithMetrics(
        context != nullptr ? "https" : "http", [this] { return Metrics(); },
        [&](net::TcpListener& listener) {
          return context != nullptr ? http::ServeTls(listener, *context, handler, options_)
                                    : http::Serve(listener, handler, options_);
        });
  }

 private:
  std::string Metrics() const {
    std::string out = DeclareMetric("serve_responses_total", "Responses, by class of status.");
    for (size_t i = 1; i < responses_.size(); ++i) {
      absl::StrAppend(&out, "serve_responses_total{class=\"", i + 1, "xx\"} ", responses_[i].load(),
                      "\n");
    }
    return absl::StrCat(
        out, Metric("serve_body_bytes_total", "Bytes of bodies sent.", bytes_),
        Metric("serve_log_dropped_total", "Access log lines dropped.", log_.dropped()));
  }

  const Site& site_;
  AccessLog& log_;
  http::ServerOptions options_{.serve = ServeOptionsFromFlags()};
  std::array<std::atomic<uint64_t>, 5> responses_{};
  std::atomic<uint64_t> bytes_ = 0;
};

absl::Status Main(Arguments arguments) {
  WEFT_ASSIGN_OR_RETURN(const Site site, Site::Open(arguments.empty() ? "." : arguments[0]));
  AccessLog log;
  if (const std::string path = absl::GetFlag(FLAGS_access_log); !path.empty())
    WEFT_RETURN_IF_ERROR(log.Open(path));
  FileServer server(site, log);
  auto serve = [&]() -> absl::Status {
    if (absl::GetFlag(FLAGS_tls_cert).empty() && absl::GetFlag(FLAGS_tls_key).empty())
      return server.Run(nullptr);
    WEFT_ASSIGN_OR_RETURN(const tls::ServerOptions options, LoadTlsOptions());
    WEFT_ASSIGN_OR_RETURN(tls::ServerContext context, tls::ServerContext::Create(options));
    return WithService([&] { return ReloadOnSighup(context); },
                       [&] { return server.Run(&context); });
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
