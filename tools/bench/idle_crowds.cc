// What a connection costs once it has been idle for ten seconds, after some kind of use.

#include <unistd.h>

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "weft/tools/bench/catalog.h"
#include "weft/tools/bench/commands.h"
#include "weft/tools/bench/swarm.h"

namespace weft::bench {
namespace {

constexpr size_t kMiB = kKiB * kKiB;
constexpr size_t kAtOnce = 16;

struct Step {
  std::string request;
  size_t reply_size = Swarm::kHttp;
};

struct Crowd {
  std::string name;
  double limit_kib;
  Command server;
  int connections;
  std::vector<Step> steps;
  bool tls = false;
  bool proxied = false;
};

Sample Rest(const Setup& setup, const Crowd& crowd) {
  std::optional<Server> upstream;
  if (crowd.proxied)
    upstream.emplace(Tool("../echo/echo"), setup.files.path() + "/upstream.log", false);
  auto command = [&](Ports ports) {
    if (upstream) ports.upstream = std::to_string(upstream->port());
    return crowd.server(ports);
  };
  const Server server(command, setup.files.path() + "/log", false);
  Swarm swarm(server.port());
  auto add = [&](int count) {
    std::vector<Swarm::Client*> clients(count);
    for (const Step& step : crowd.steps) {
      for (Swarm::Client*& client : clients) {
        if (client == nullptr) client = &swarm.Open(crowd.tls);
        swarm.Ask(*client, step.request, step.reply_size);
        swarm.Settle(kAtOnce);
      }
      swarm.Settle();
    }
    sleep(10);
    return server.Memory();
  };
  const double before = add(1);  // The code is then paged in.
  return {.memory = (add(crowd.connections) - before) / crowd.connections};
}

}  // namespace

void AddIdleCrowds(const Setup& setup, Catalog& catalog) {
  auto weft = [](const std::string& path, std::vector<std::string> flags = {}) {
    flags.emplace_back("--threads=2");
    return Tool(path, flags);
  };
  const Command http = weft("servers/mixed");
  const Command https = weft("servers/mixed", {"--identity=" + setup.identity});
  const Command lines = weft("servers/mixed", {"--lines"});
  const Command proxy = weft("../proxy/proxy", {"--upstream=127.0.0.1:UPSTREAM"});
  const std::string large(kMiB, 'x');
  const Step post{
      absl::StrCat("POST /echo HTTP/1.1\r\nHost: h\r\nContent-Length: ", kMiB, "\r\n\r\n", large)};
  const Step upgrade{
      Get("/ws",
          "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
          "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n")};
  const Step frame{"\x82\xfe\xff\xffmask" + large.substr(0, 65535), 65539};
  std::string many_lines = large.substr(0, 300 * kKiB);
  for (int i = 0; i < 1000; ++i) many_lines += "line\n";

  for (const Crowd& crowd : std::initializer_list<Crowd>{
           {"idle_http", 0.5, http, 10'000, {{Get("/")}}},
           {"idle_http_header",
            2,
            http,
            4000,
            {{Get("/", "Cookie: " + large.substr(0, 30'000) + "\r\n")}}},
           {"idle_http_stack", 2, http, 4000, {{Get("/deep")}}},
           {"idle_https", 20, https, 4000, {{Get("/")}}, true},
           {"idle_https_1m", 20, https, 1000, {post}, true},
           {"idle_proxy", 10, proxy, 4000, {{"x", 1}}, false, true},
           {"idle_proxy_1m", 10, proxy, 2000, {{large, kMiB}}, false, true},
           {"idle_websocket", 12, http, 4000, {upgrade, frame}},
           {"idle_lines", 12, lines, 2000, {{many_lines, many_lines.size()}}},
       }) {
    auto limit = [bytes = crowd.limit_kib * kKiB] { return Sample{.memory = bytes}; };
    auto of = [&setup](const Crowd& which) {
      return [&setup, which] { return [&setup, which] { return Rest(setup, which); }; };
    };
    Experiment& idle = catalog.load.emplace_back(Experiment{crowd.name,
                                                            {"limit", [limit] { return limit; }},
                                                            {{"Weft", of(crowd), crowd.name}},
                                                            {{&Sample::memory, 1}},
                                                            1,
                                                            1});
    if (crowd.name != "idle_https") continue;
    Crowd peer = crowd;
    peer.server = NginxHttp(setup, "ssl", NginxTls(setup) + "return 200 'Hello, World!';");
    idle.rivals.push_back({"nginx", of(peer), crowd.name + "_nginx", false});
  }
}

}  // namespace weft::bench
