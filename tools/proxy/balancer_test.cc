#include "weft/tools/proxy/balancer.h"

#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "weft/coro/combine.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/serve.h"
#include "weft/net/sim/for_seeds.h"

namespace weft::tools {
namespace {

// A proxy in front of "a" and "b", which answer a whole request with their name and the request.
class Cluster {
 public:
  explicit Cluster(sim::Simulation& sim) {
    for (const char* name : {"a", "b"}) {
      sim.AddHost(name, [this, name] {
        net::TcpListener listener = *net::TcpListener::Bind("0.0.0.0:1");
        return net::Serve(listener, [&](net::TcpStream& stream) {
          const Timeout timeout(absl::Minutes(5));
          const absl::StatusOr<std::string> request = stream.ReadToEnd(1 << 20);
          EXPECT_TRUE(!request.ok() || ++seen_[*request] == 1) << "a request was sent twice";
          if (!request.ok() || !stream.WriteAll(name + *request).ok()) stream.Abort();
          return absl::OkStatus();
        });
      });
    }
    auto proxy = [] {
      Balancer balancer(*ParseUpstreams("a:1,b:1"));
      net::TcpListener listener = *net::TcpListener::Bind("0.0.0.0:1");
      return net::Serve(listener, [&](net::TcpStream& client) { return balancer.Handle(client); });
    };
    sim.AddHost("proxy", proxy, {.loops = 2});
  }

  // Returns who answered. An answer that ends cleanly must be whole.
  absl::StatusOr<char> Ask(size_t size) {
    const std::string request = absl::StrCat(++asked_, testing::Pattern(size));
    WEFT_ASSIGN_OR_RETURN(net::TcpStream stream, net::TcpStream::Connect("proxy:1"));
    WEFT_RETURN_IF_ERROR(stream.WriteAll(request));
    WEFT_RETURN_IF_ERROR(stream.CloseWrite());
    WEFT_ASSIGN_OR_RETURN(const std::string reply, stream.ReadToEnd(1 << 20));
    EXPECT_TRUE(reply.size() == request.size() + 1 && reply.ends_with(request))
        << reply.size() << " for " << request.size();
    return reply[0];
  }

 private:
  std::map<std::string, int> seen_;
  int asked_ = 0;
};

TEST(Balancer, PassesOverAnUpstreamThatIsDownAndReturnsToIt) {
  sim::ForSeeds(20, [](sim::Simulation& sim) {
    Cluster cluster(sim);
    auto answers_from = [&](char name) {
      int count = 0;
      for (int i = 0; i < 6; ++i) count += cluster.Ask(10).value() == name ? 1 : 0;
      return count;
    };
    return sim.Run([&] {
      EXPECT_EQ(answers_from('a'), 3);
      sim.Crash("a");
      EXPECT_EQ(answers_from('b'), 6);
      sim.Restart("a");
      WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(10)));
      EXPECT_EQ(answers_from('a'), 3);
      return absl::OkStatus();
    });
  });
}

TEST(Balancer, NeverPassesOffPartOfAReplyAsTheWholeAndLeaksNothing) {
  sim::ForSeeds(testing::kSanitized ? 50 : 1000, [](sim::Simulation& sim) {
    Cluster cluster(sim);
    auto work = [&] {
      for (int i = 0; i < 4; ++i) cluster.Ask(sim.Random(30'000)).IgnoreError();
    };
    auto disturb = [&] {
      for (int i = 0; i < 4; ++i) {
        WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(sim.Random(40))));
        const char* const upstream = sim.Random(2) == 0 ? "a" : "b";
        const uint64_t fault = sim.Random(4);
        if (fault == 0) sim.ResetConnections("proxy", upstream);
        if (fault == 1) sim.ResetConnections("proxy", "test");
        if (fault == 2) sim.Restart(upstream);
        if (fault != 3) continue;
        sim.Partition("proxy", upstream);
        WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(sim.Random(10))));
        sim.Heal("proxy", upstream);
      }
      return absl::OkStatus();
    };
    return sim.Run([&] {
      WEFT_RETURN_IF_ERROR(All(work, work, work, disturb));
      WEFT_RETURN_IF_ERROR(Sleep(absl::Hours(2)));
      EXPECT_EQ(sim.OpenSockets("proxy"), 1u);
      return cluster.Ask(10).status();
    });
  });
}

}  // namespace
}  // namespace weft::tools
