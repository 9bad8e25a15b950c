// What a server does for some clients while others press on it: overload, handshakes and newcomers.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "weft/tools/bench/catalog.h"
#include "weft/tools/bench/commands.h"
#include "weft/tools/bench/swarm.h"

namespace weft::bench {
namespace {

using Client = Swarm::Client;

constexpr int64_t kMilli = 1'000'000;
constexpr int64_t kDeadline = 250 * kMilli;
constexpr int kCrowd = 500;

// One client's latencies, as it asks for "/" now and then.
class Probe {
 public:
  Probe(Swarm& swarm, bool tls) : swarm_(swarm), client_(swarm.Open(tls)) {
    swarm.Ask(client_, request_);
    swarm.Settle();
  }

  void Poll() {
    swarm_.Poll();
    if (Nanos() < next_) return;
    next_ = INT64_MAX;
    swarm_.Ask(client_, request_, Swarm::kHttp,
               [this](Client&, std::string_view reply, int64_t nanos) {
                 Check(reply.starts_with("HTTP/1.1 200"), "a health check was refused");
                 latencies.push_back(static_cast<double>(nanos));
                 next_ = Nanos() + 5 * kMilli;
               });
  }

  std::vector<double> latencies;

 private:
  Swarm& swarm_;
  Client& client_;
  const std::string request_ = Get("/");
  int64_t next_ = 0;
};

// Requests come at random, `rate` a second whatever the replies do. A rate of 0 is a closed loop of
// 8 clients, which finds the capacity. `time` is for each reply that came within the deadline,
// after the first quarter of `length`, in which the load opens thousands of connections.
Sample Offer(uint16_t port, const std::string& path, double rate, int64_t length) {
  Swarm swarm(port);
  Probe health(swarm, false);
  const std::string request = Get(path);
  std::vector<Client*> idle;
  std::vector<double> refusals;
  int good = 0;
  int busy = 0;
  const int64_t start = Nanos();
  auto done = [&](Client& client, std::string_view reply, int64_t nanos) {
    const bool served = reply.starts_with("HTTP/1.1 200");
    Check(served || reply.starts_with("HTTP/1.1 503"), "a reply was wrong");
    if (!served) refusals.push_back(static_cast<double>(nanos));
    if (served && nanos <= kDeadline && Nanos() > start + length / 4 && Nanos() < start + length)
      ++good;
    idle.push_back(&client);
    --busy;
  };
  std::minstd_rand random(1);
  std::exponential_distribution<> gap(rate > 0 ? rate / 1e9 : 1);
  for (int64_t next = start; Nanos() < start + length; health.Poll()) {
    if (rate > 0 ? Nanos() < next : busy >= 8) continue;
    next += static_cast<int64_t>(gap(random));
    if (idle.empty()) idle.push_back(&swarm.Open());
    swarm.Ask(*idle.back(), request, Swarm::kHttp, done);
    idle.pop_back();
    ++busy;
  }
  swarm.Settle();
  return {.time = 0.75 * static_cast<double>(length) / std::max(good, 1),
          .p99 = rate > 0 ? Percentile(health.latencies, 99) : kDeadline,
          .refusal = refusals.empty() ? kDeadline : Percentile(refusals, 50)};
}

std::string ClientHello() {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_client_method()),
                                                                  SSL_CTX_free);
  const std::unique_ptr<SSL, decltype(&SSL_free)> tls(SSL_new(context.get()), SSL_free);
  SSL_set_bio(tls.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  SSL_connect(tls.get());
  char* bytes = nullptr;
  const long size = BIO_get_mem_data(SSL_get_wbio(tls.get()), &bytes);
  return {bytes, static_cast<size_t>(size)};
}

// The crowd repeats one ClientHello and leaves when it is answered, so the server does the dear
// half of each handshake and the load none. `time` is an established client's median latency, and
// `cpu` the time for each handshake.
Sample DuringHandshakes(uint16_t port, int64_t length) {
  Swarm swarm(port);
  Probe established(swarm, true);
  const std::string hello = ClientHello();
  int handshakes = 0;
  Swarm::Done again = [&](Client& client, std::string_view, int64_t) {
    ++handshakes;
    swarm.Reopen(client);
    swarm.Ask(client, hello, 1, again);
  };
  for (int i = 0; i < kCrowd; ++i) swarm.Ask(swarm.Open(), hello, 1, again);
  const int64_t start = Nanos();
  while (Nanos() < start + length || established.latencies.empty()) established.Poll();
  return {.time = Percentile(established.latencies, 50),
          .cpu = static_cast<double>(Nanos() - start) / handshakes};
}

// `time` is for each of a crowd of newcomers to be answered, beside as many busy clients.
Sample Newcomers(uint16_t port) {
  Swarm swarm(port);
  const std::string request = Get("/");
  Swarm::Done again = [&](Client& client, std::string_view, int64_t) {
    swarm.Ask(client, request, Swarm::kHttp, again);
  };
  for (int i = 0; i < kCrowd; ++i) swarm.Ask(swarm.Open(), request, Swarm::kHttp, again);
  for (const int64_t warm = Nanos() + 100 * kMilli; Nanos() < warm;) swarm.Poll();
  const int64_t start = Nanos();
  for (int i = 0; i < kCrowd; ++i, swarm.Poll()) swarm.Ask(swarm.Open(), request);
  swarm.Settle(kCrowd);
  return {.time = static_cast<double>(Nanos() - start) / kCrowd};
}

Contender Entry(const Setup& setup, const std::string& name, const Command& command,
                const std::string& row, const std::function<Sample(uint16_t)>& measure) {
  auto turn = [&setup, command, measure] {
    const Server server(command, setup.files.path() + "/log", true);
    const Pin pin(1);
    return measure(server.port());
  };
  return {name, [turn] { return turn; }, row};
}

}  // namespace

void AddPressure(const Setup& setup, Catalog& catalog) {
  const auto length = static_cast<int64_t>(setup.seconds * 100e9);
  const Command shedding = Tool("servers/mixed", {"--shed_load"});
  for (const auto& [kind, path, capacity] :
       {std::tuple{"cpu", "/burn", 500}, {"offload", "/offload", 100}, {"queue", "/queue", 400}}) {
    auto offer = [&](double rate) {
      return [length, rate, own = std::string(path)](uint16_t port) {
        return Offer(port, own, rate, length);
      };
    };
    const std::string name = absl::StrCat("overload_", kind);
    Experiment overload{
        name, Entry(setup, "at best", Tool("servers/mixed"), "", offer(0)),
        {},   {{&Sample::time, 0.9}, {&Sample::p99, 0, "_health"}, {&Sample::refusal, 0, "_503"}},
        1,    3};
    for (const int times : {2, 10})
      overload.rivals.push_back(Entry(setup, "Weft", shedding, absl::StrCat(name, "_", times, "x"),
                                      offer(times * capacity)));
    catalog.load.push_back(overload);
  }

  const std::string hello = "return 200 'Hello, World!';";
  auto handshakes = [length](uint16_t port) { return DuringHandshakes(port, length / 3); };
  // Taking one connection at a time is nginx's best setting here.
  const Command nginx =
      NginxHttp(setup, "ssl", NginxTls(setup) + hello, "events { worker_connections 8192; } ");
  Experiment during{"handshakes",
                    Entry(setup, "nginx", nginx, "", handshakes),
                    {},
                    {{&Sample::time, 1}, {&Sample::cpu, 0, "_each"}},
                    1,
                    5};
  Experiment newcomers{"newcomers",
                       Entry(setup, "nginx", NginxHttp(setup, "", hello), "", Newcomers),
                       {},
                       {{&Sample::time}},
                       1};
  for (const std::string backend : {"io_uring", "epoll"}) {
    const std::string flag = "--backend=" + backend;
    during.rivals.push_back(Entry(setup, "Weft",
                                  Tool("servers/mixed", {flag, "--identity=" + setup.identity}),
                                  "handshakes_" + backend, handshakes));
    newcomers.rivals.push_back(
        Entry(setup, "Weft", Tool("servers/mixed", {flag}), "newcomers_" + backend, Newcomers));
  }
  catalog.load.insert(catalog.load.end(), {during, newcomers});
}

}  // namespace weft::bench
