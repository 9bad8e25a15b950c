// The experiments that put a server process under load. Each round starts each server anew.

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "weft/tools/bench/catalog.h"
#include "weft/tools/bench/commands.h"
#include "weft/tools/bench/load.h"

namespace weft::bench {
namespace {

Command Bare(const std::string& backend, const std::string& mode) {
  return [=](const Ports& ports) {
    return std::vector<std::string>{Built("servers/bare"), backend, mode, ports.own};
  };
}

class Planner {
 public:
  explicit Planner(const Setup& setup) : setup_(setup), root_(setup.files.path()) {}

  Experiment Echo(const std::string& name, const Load& load, std::vector<Figure> figures) const {
    const Command libuv = [](const Ports& ports) {
      return std::vector<std::string>{Built("servers/libuv_echo"), ports.own};
    };
    Experiment echo{name, Entry("libuv", libuv, load), {}, std::move(figures)};
    for (const std::string backend : {"io_uring", "epoll"}) {
      echo.rivals.push_back(Entry("Weft", Tool("../echo/echo", {"--backend=" + backend}), load,
                                  absl::StrCat(name, "_", backend)));
    }
    return echo;
  }

  Experiment EchoBesideBare(int connections) const {
    const std::string name = absl::StrCat("echo_", connections);
    const Load load{.connections = connections};
    Experiment echo = Echo(name, load, {{&Sample::cpu, 1}, {&Sample::p99, 1, "_p99"}});
    for (const std::string backend : {"io_uring", "epoll"}) {
      echo.rivals.push_back(
          Entry("bare", Bare(backend, "echo"), load, absl::StrCat(name, "_bare_", backend)));
      echo.rivals.back().is_weft = false;
    }
    return echo;
  }

  // Each connection has used all of its buffer.
  Experiment IdleMemory() const {
    return {
        "idle_memory",
        {"limit", [] { return [] { return Sample{.memory = 10 * kKiB}; }; }},
        {Entry("Weft", Tool("../echo/echo"), {.connections = 4000, .size = 4096}, "idle_memory")},
        {{&Sample::memory, 1}},
        1};
  }

  Experiment Hello(const std::string& name, Load load, double target = 0) const {
    load.paths = {"/"};
    load.body = "Hello, World!";
    load.size = load.body.size();
    Experiment hello{name,
                     Entry("nginx", NginxHttp(setup_, "", "return 200 'Hello, World!';"), load),
                     {Entry("Weft", Tool("servers/hello"), load, name)},
                     {{&Sample::cpu, target}}};
    if (target > 0) {
      hello.rivals.push_back(Entry("bare", Bare("epoll", "http"), load, name + "_canned"));
      hello.rivals.back().is_weft = false;
    }
    return hello;
  }

  Experiment BesideGo(const std::string& kind, Experiment experiment, const Load& load) const {
    const Command go = [&setup = setup_, kind](const Ports& ports) {
      return std::vector<std::string>{GoPeer(setup), kind, ports.own};
    };
    experiment.peer = Entry("Go", go, load);
    return experiment;
  }

  // Beside an echo that has no framing at all.
  Experiment WebSocket(const std::string& name, const Load& load, double target = 0) const {
    Load framed = load;
    framed.websocket = true;
    return {name,
            Entry("a bare echo", Bare("epoll", "echo"), load),
            {Entry("Weft", Tool("servers/hello"), framed, name)},
            {{&Sample::cpu, target}}};
  }

  // For a large file, nginx with sendfile is there for reference.
  Experiment Serve(const std::string& name, Load load, int files = 1, double target = 0) const {
    for (int i = 0; i < files; ++i) load.paths.push_back(absl::StrCat("/", load.size, "-", i));
    std::string settings =
        absl::StrCat("root '", root_, "'; open_file_cache max=1000; output_buffers 1 128k; ");
    std::vector<std::string> flags = {root_};
    if (load.tls) {
      absl::StrAppend(&settings, NginxTls(setup_));
      flags.insert(flags.end(), {"--tls_cert=" + setup_.identity, "--tls_key=" + setup_.identity});
    }
    Experiment serve{
        name,
        Entry("nginx", NginxHttp(setup_, load.tls ? "ssl" : "", settings + "sendfile off;"), load),
        {Entry("Weft", Tool("../serve/serve", flags), load, name)},
        {{&Sample::cpu, target}}};
    if (load.size > 16 * kKiB && !load.tls) {
      const Command nginx = NginxHttp(setup_, "", settings + "sendfile on; tcp_nopush on;");
      serve.rivals.push_back(Entry("nginx with sendfile", nginx, load, name + "_sendfile"));
    }
    if (load.size > kKiB * kKiB) serve.turns = 1;
    return serve;
  }

  // The same with nginx's sendfile as the peer.
  Experiment Sendfile(const std::string& name, const Load& load) const {
    Experiment serve = Serve(name, load, 1, 1);
    serve.peer = serve.rivals.back();
    serve.rivals.pop_back();
    return serve;
  }

  Experiment Proxy(const std::string& name, Load load) const {
    load.proxied = true;
    const auto modules = std::filesystem::path(setup_.nginx).parent_path() / "../lib/nginx/modules";
    const Command nginx = Nginx(
        setup_,
        absl::StrCat("load_module '", modules.string(), "/ngx_stream_module.so'; ", kNginxEvents,
                     "stream { server { listen 127.0.0.1:PORT backlog=4096; proxy_buffer_size 64k; "
                     "proxy_pass 127.0.0.1:UPSTREAM; } }"));
    const Command weft = Tool("../proxy/proxy", {"--upstream=127.0.0.1:UPSTREAM"});
    return {name, Entry("nginx", nginx, load), {Entry("Weft", weft, load, name)}, {{&Sample::cpu}}};
  }

  // Neither is pinned, so both share their cores with the load.
  Experiment TwoLoops() const {
    auto echo = [&](const std::string& name, const std::string& threads) {
      return Entry(name, Tool("../echo/echo", {threads}), {}, "echo_two_loops", false);
    };
    return {"echo_two_loops",
            echo("one loop", "--threads=1"),
            {echo("Weft", "--threads=2")},
            {{&Sample::cpu}}};
  }

  Experiment ShardedCache(const std::string& name, Load load) const {
    load.paths = {"/"};
    load.body = "Hello, World!";
    load.size = load.body.size();
    auto cache = [&](const std::string& title, const std::string& threads) {
      return Entry(title, Tool("servers/hello", {"--cache", threads}), load, name, false);
    };
    return {
        name, cache("one loop", "--threads=1"), {cache("Weft", "--threads=2")}, {{&Sample::cpu}}};
  }

 private:
  Contender Entry(const std::string& name, const Command& command, const Load& load,
                  const std::string& row = "", bool pinned = true) const {
    auto start = [&setup = setup_, command, load, pinned] {
      if (load.body.empty()) {
        for (const std::string& path : load.paths) setup.files.Fill(path, load.size);
      }
      return Apply(load, std::make_unique<Server>(command, setup.files.path() + "/log", pinned),
                   setup.seconds);
    };
    return {.name = name, .start = start, .row = row};
  }

  const Setup& setup_;
  const std::string root_;
};

}  // namespace

void AddServers(const Setup& setup, Catalog& catalog) {
  const Planner plan(setup);
  catalog.headline.insert(
      catalog.headline.end(),
      {plan.EchoBesideBare(256), plan.EchoBesideBare(4000),
       plan.Hello("http_hello", {.connections = 64}, 1.25), plan.WebSocket("websocket", {}, 0.91),
       plan.Serve("serve", {.connections = 64, .size = 4 * kKiB}, 1, 1.05), plan.IdleMemory()});
  const std::vector<Figure> cpu = {{&Sample::cpu}};
  const Load hello{.connections = 64, .size = 13, .paths = {"/"}, .body = "Hello, World!"};
  catalog.fibers.push_back(
      plan.BesideGo("echo", plan.Echo("go_echo", {.connections = 256}, cpu), {.connections = 256}));
  catalog.fibers.push_back(plan.BesideGo("http", plan.Hello("go_http", hello), hello));
  catalog.further.insert(
      catalog.further.end(),
      {
          plan.Echo("echo_light", {.connections = 1, .pause_nanos = 500'000}, cpu),
          plan.Echo("echo_churn", {.connections = 64, .churn = true}, cpu),
          plan.Echo("echo_64k", {.connections = 64, .size = 64 * kKiB}, cpu),
          plan.Echo("echo_1m", {.connections = 4, .size = kKiB * kKiB}, cpu),
          plan.TwoLoops(),
          plan.ShardedCache("cache_two_loops", {.connections = 64}),

          plan.Hello("http_pipelined", {.connections = 64, .depth = 16}),
          plan.Hello("http_churn", {.connections = 64, .churn = true}),
          plan.WebSocket("websocket_4k", {.connections = 64, .size = 4 * kKiB}),
          plan.Serve("serve_light", {.connections = 1, .size = 4 * kKiB, .pause_nanos = 500'000}),
          plan.Serve("serve_200_files", {.connections = 64, .size = 4 * kKiB}, 200),
          plan.Serve("serve_1k", {.connections = 64, .size = kKiB}),
          plan.Serve("serve_64k", {.connections = 64, .size = 64 * kKiB}),
          plan.Serve("serve_1m", {.connections = 8, .size = kKiB * kKiB}),
          plan.Serve("serve_1g", {.connections = 1, .size = kKiB * kKiB * kKiB}),
          plan.Sendfile("sendfile_1m", {.connections = 8, .size = kKiB * kKiB}),
          plan.Sendfile("sendfile_1g", {.connections = 1, .size = kKiB * kKiB * kKiB}),
          plan.Serve("tls_4k", {.connections = 64, .size = 4 * kKiB, .tls = true}),
          plan.Serve("tls_1m", {.connections = 8, .size = kKiB * kKiB, .tls = true}),
          plan.Serve("tls_churn", {.connections = 8, .size = kKiB, .tls = true, .churn = true}),
          plan.Proxy("proxy", {.connections = 64}),
          plan.Proxy("proxy_64k", {.connections = 16, .size = 64 * kKiB}),
      });
}

}  // namespace weft::bench
