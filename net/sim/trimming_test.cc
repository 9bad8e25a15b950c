// When Serve gives memory back, which takes too long to watch in real time.

#include <cstdint>
#include <vector>

#include "gtest/gtest.h"
#include "weft/coro/fiber.h"
#include "weft/coro/runtime.h"
#include "weft/coro/status.h"
#include "weft/net/serve.h"
#include "weft/net/sim/for_seeds.h"

namespace weft::sim {
namespace {

TEST(Trimming, EndsThoughAFewClientsKeepComingAfterACrowd) {
  ForSeeds(3, [](Simulation& sim) {
    const Executor* pool = nullptr;
    auto server = [&] {
      pool = &Runtime::Current().pool();
      net::TcpListener listener = *net::TcpListener::Bind("0.0.0.0:7");
      return net::Serve(listener,
                        [](net::TcpStream& stream) { return stream.ReadToEnd(1).status(); },
                        {.trim_memory = true});
    };
    sim.AddHost("server", server, {.loops = 2});
    return sim.Run([&] {
      std::vector<net::TcpStream> open;
      auto keep_open = [&](size_t count) {
        while (open.size() < count) {
          WEFT_ASSIGN_OR_RETURN(open.emplace_back(), net::TcpStream::Connect("server:7"));
        }
        open.resize(count);
        return Sleep(absl::Milliseconds(100));
      };
      auto come_and_go = [&] {
        for (int round = 0; round < 30; ++round) {
          WEFT_RETURN_IF_ERROR(keep_open(1));
          WEFT_RETURN_IF_ERROR(keep_open(8));
          WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(2)));
        }
        return absl::OkStatus();
      };
      WEFT_RETURN_IF_ERROR(keep_open(260));
      WEFT_RETURN_IF_ERROR(come_and_go());
      const uint64_t trims = pool->stats().slow.started;
      EXPECT_GT(trims, 0U);
      WEFT_RETURN_IF_ERROR(come_and_go());
      EXPECT_EQ(pool->stats().slow.started, trims);
      return absl::OkStatus();
    });
  });
}

}  // namespace
}  // namespace weft::sim
