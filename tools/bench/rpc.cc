// The experiments under public load tools, and on gRPC. Each contender's processes start anew for
// each turn.

#include <memory>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "weft/tools/bench/catalog.h"
#include "weft/tools/bench/client_process.h"
#include "weft/tools/bench/commands.h"

namespace weft::bench {
namespace {

struct Calls {
  std::string kind = "say";
  int in_flight = 32;
  size_t size = 13;
  bool tls = false;
};

// Adds eight request headers like a browser's to h2load's flags.
std::vector<std::string> WithBrowserHeaders(std::vector<std::string> flags) {
  for (const char* header : {
           "user-agent: Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
           "accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
           "accept-language: en-US,en;q=0.5",
           "accept-encoding: gzip, deflate, br, zstd",
           "referer: https://www.example.com/products/index.html",
           "cookie: id=0123456789abcdef0123456789abcdef; theme=dark",
           "sec-fetch-mode: navigate",
           "cache-control: max-age=0",
       }) {
    flags.push_back(absl::StrCat("-H", header));
  }
  return flags;
}

class RpcPlanner {
 public:
  explicit RpcPlanner(const Setup& setup) : setup_(setup) {}

  Experiment Hello(const std::string& name, int streams, double target = 0) const {
    const std::vector<std::string> flags = {"-c16", absl::StrCat("-m", streams)};
    return {name,
            UnderH2load("nginx", NginxHttp(setup_, "http2", "return 200 'Hello, World!';"), flags,
                        "/", 13),
            {UnderH2load("Weft", Tool("servers/hello"), flags, "/", 13, name)},
            {{&Sample::cpu, target}},
            1,
            kRounds};
  }

  Experiment BesideH2o(const std::string& name, const std::vector<std::string>& flags,
                       double target = 0) const {
    const Command h2o = [](const Ports& ports) {
      return std::vector<std::string>{Built("servers/h2o_hello"), ports.own};
    };
    return {name,
            UnderH2load("h2o", h2o, flags, "/", 13),
            {UnderH2load("Weft", Tool("servers/hello"), flags, "/", 13, name)},
            {{&Sample::cpu, target}},
            1,
            kRounds};
  }

  Experiment Unary(const std::string& name, int connections, int streams, double target) const {
    const std::string note = std::string{0, 0, 0, 0, 15, 10, 13} + "Hello, World!";
    const std::vector<std::string> flags = {
        absl::StrCat("-c", connections),  absl::StrCat("-m", streams),       "-d",
        setup_.files.Write("note", note), "-Hcontent-type:application/grpc", "-Hte:trailers"};
    return {name,
            UnderH2load("gRPC C++", ServerOf(false), flags, "/bench.Echo/Say", note.size()),
            {UnderH2load("Weft", ServerOf(true), flags, "/bench.Echo/Say", note.size(), name)},
            {{&Sample::cpu, target}},
            1,
            kRounds};
  }

  // nginx matches one prefix, where Weft routes among 15 patterns.
  Experiment Wrk(const std::string& name, int connections, double target = 0) const {
    const Command nginx = NginxHttp(setup_, "", "location /api/ { return 200 'Hello, World!'; }");
    return {name,
            UnderWrk("nginx", nginx, connections),
            {UnderWrk("Weft", Tool("servers/hello", {"--routed"}), connections, name)},
            {{&Sample::cpu, target}},
            1,
            kRounds};
  }

  // The other end is Weft's for both contenders, since it is the one that keeps up.
  Experiment End(const std::string& name, const Calls& calls, bool client, double target) const {
    return {name,
            Calling("gRPC C++", calls, client, false),
            {Calling("Weft", calls, client, true, name)},
            {{&Sample::cpu, target}},
            1,
            kRounds};
  }

 private:
  static constexpr int kRounds = 7;

  Command ServerOf(bool weft, bool tls = false) const {
    const std::string identity = tls ? setup_.identity : "";
    if (weft) return Tool("servers/grpc_echo", {"--identity=" + identity});
    return [identity](const Ports& ports) {
      return std::vector<std::string>{Built("servers/grpc_cpp"), "serve", ports.own, identity};
    };
  }

  Contender UnderH2load(const std::string& name, const Command& command,
                        const std::vector<std::string>& flags, const std::string& path,
                        size_t reply_size, const std::string& row = "") const {
    auto turn = [=, &setup = setup_] {
      const Server server(command, setup.files.path() + "/log", true);
      auto run = [&](int requests) {
        std::vector<std::string> words = {"h2load", absl::StrCat("-n", requests),
                                          absl::StrCat("http://127.0.0.1:", server.port(), path)};
        words.insert(words.end(), flags.begin(), flags.end());
        const int64_t before = server.CpuNanos();
        ClientProcess load(words);
        std::string report;
        for (std::string line; !(line = load.ReadLine()).empty();) report += line;
        Check(!report.empty(), "h2load is not installed; Debian has it in nghttp2-client");
        Check(absl::StrContains(report, absl::StrCat(requests, " 2xx")) &&
                  absl::StrContains(report, absl::StrCat("(", requests * reply_size, ") data")),
              "a reply was wrong");
        return Sample{.cpu = static_cast<double>(server.CpuNanos() - before) / requests};
      };
      const int requests = 1000 + static_cast<int>(setup.seconds * 1e6);
      run(requests / 4);
      return run(requests);
    };
    return {.name = name, .start = [turn] { return turn; }, .row = row};
  }

  Contender UnderWrk(const std::string& name, const Command& command, int connections,
                     const std::string& row = "") const {
    auto turn = [=, &setup = setup_] {
      const Server server(command, setup.files.path() + "/log", true);
      const int64_t before = server.CpuNanos();
      ClientProcess load({"wrk", "-t1", "-d1", absl::StrCat("-c", connections),
                          absl::StrCat("http://127.0.0.1:", server.port(), "/api/users/42")});
      double requests = 0;
      for (std::string line; !(line = load.ReadLine()).empty();) {
        Check(!absl::StrContains(line, "Non-2xx") && !absl::StrContains(line, "errors"),
              "a reply was wrong");
        if (absl::StrContains(line, " requests in ")) requests = std::stod(line);
      }
      Check(requests > 0, "wrk is not installed");
      return Sample{.cpu = static_cast<double>(server.CpuNanos() - before) / requests};
    };
    return {.name = name, .start = [turn] { return turn; }, .row = row};
  }

  Contender Calling(const std::string& name, const Calls& calls, bool client, bool weft,
                    const std::string& row = "") const {
    auto turn = [=, &setup = setup_, command = ServerOf(client || weft, calls.tls)] {
      const Server server(command, setup.files.path() + "/log", true);
      ClientProcess caller({Built(client && !weft ? "servers/grpc_cpp" : "servers/grpc_caller"),
                            calls.kind, absl::StrCat(server.port()), absl::StrCat(calls.in_flight),
                            absl::StrCat(calls.size), calls.tls ? setup.roots : ""});
      auto cpu = [&] {
        return static_cast<double>(client ? caller.CpuNanos() : server.CpuNanos());
      };
      auto go_on = [&](double from, double seconds) {
        double replies = 0;
        for (int tries = 0; replies < from + 20; ++tries) {
          Check(tries * seconds < 20, "the server stopped answering");
          usleep(static_cast<int>(seconds * 1e6));
          replies = caller.Replies();
        }
        return replies;
      };
      const double replies = go_on(0, 5 * setup.seconds);
      const double before = cpu();
      const double more = go_on(replies, 10 * setup.seconds) - replies;
      return Sample{.cpu = (cpu() - before) / more};
    };
    return {.name = name, .start = [turn] { return turn; }, .row = row};
  }

  const Setup& setup_;
};

}  // namespace

void AddRpc(const Setup& setup, Catalog& catalog) {
  const RpcPlanner plan(setup);
  catalog.rpc = {plan.Hello("http2_hello", 32, 6),
                 plan.Hello("http2_hello_single", 1),
                 plan.BesideH2o("h2o_hello", {"-c16", "-m32"}),
                 plan.BesideH2o("h2o_hello_browser", WithBrowserHeaders({"-c16", "-m32"}), 0.65),
                 plan.BesideH2o("h2o_hello_single", {"-c64", "-m1"}, 0.95),
                 plan.Unary("grpc_unary", 16, 32, 10),
                 plan.Unary("grpc_unary_single", 64, 1, 2)};
  const std::pair<std::string, Calls> kinds[] = {
      {"unary", {}},
      {"single", {.in_flight = 1}},
      {"stream", {.kind = "repeat", .in_flight = 4}},
      {"chat", {.kind = "chat"}},
      {"16k", {.size = 16 * kKiB}},
      {"1m", {.in_flight = 4, .size = kKiB * kKiB}},
      {"tls", {.tls = true}},
      {"tls_1m", {.in_flight = 4, .size = kKiB * kKiB, .tls = true}}};
  for (const bool client : {false, true}) {
    for (const auto& [name, calls] : kinds) {
      if (client || name != "unary")
        catalog.rpc.push_back(plan.End(absl::StrCat(client ? "grpc_client_" : "grpc_server_", name),
                                       calls, client, calls.size > kKiB ? 1 : 2));
    }
  }
  catalog.rpc.push_back(plan.Wrk("http_wrk", 128, 1.07));
}

}  // namespace weft::bench
