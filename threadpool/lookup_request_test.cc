#include "weft/threadpool/lookup_request.h"

#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <deque>
#include <latch>
#include <memory>
#include <thread>

#include "gtest/gtest.h"
#include "weft/loop/testing/backends.h"
#include "weft/loop/testing/process_state.h"
#include "weft/threadpool/file_request.h"
#include "weft/threadpool/thread_pool.h"

namespace weft {
namespace {

struct StubResolver : Resolver {
  Result<std::vector<SocketAddress>> Lookup(const std::string& host, uint16_t port) override {
    ++calls;
    if (host == "stuck.test") gate.wait();
    if (host == "missing.test" || host[0] == '\0') return Errno{kNameNotFound};
    return std::vector{SocketAddress::FromHost("127.0.0.9", port).value()};
  }
  Result<std::string> ReverseLookup(const SocketAddress& address) override {
    return "name of " + address.host();
  }

  std::atomic<int> calls = 0;
  std::latch gate{1};
};

class LookupTest : public testing::LoopTest {
 protected:
  Callback<int> Record() {
    error_ = -1;
    return [this](int error) { error_ = error; };
  }
  int Outcome() {
    EXPECT_EQ(error_, -1);
    RunUntil([this] { return error_ != -1; });
    return error_;
  }

  const std::shared_ptr<StubResolver> resolver_ = std::make_shared<StubResolver>();
  int error_ = -1;
};
WEFT_ON_EACH_BACKEND(LookupTest);

TEST_P(LookupTest, AsksTheResolverOnTheSlowLaneUnlessTheHostIsNumeric) {
  ThreadPool pool({.resolver = resolver_});
  LookupRequest lookup(loop(), pool);
  lookup.Start("[::1]", 80, Record());
  EXPECT_EQ(Outcome(), 0);
  EXPECT_EQ(lookup.addresses().at(0).ToString(), "[::1]:80");
  lookup.Start("host.test", 81, Record());
  EXPECT_EQ(Outcome(), 0);
  EXPECT_EQ(lookup.addresses().at(0).ToString(), "127.0.0.9:81");
  lookup.StartReverse(lookup.addresses()[0], Record());
  EXPECT_EQ(Outcome(), 0);
  EXPECT_EQ(lookup.name(), "name of 127.0.0.9");
  lookup.Start(lookup.name(), 82, Record());
  EXPECT_EQ(Outcome(), 0);
  lookup.Start("missing.test", 80, Record());
  EXPECT_EQ(Outcome(), kNameNotFound);
  EXPECT_EQ(pool.stats().slow.started, 4U);
}

TEST_P(LookupTest, StuckLookUpsHoldUpNeitherFilesNorCancellationNorShutdown) {
  {
    ThreadPool pool({.max_threads = 2, .resolver = resolver_});
    std::deque<LookupRequest> lookups;
    lookups.emplace_back(loop(), pool).Start("stuck.test", 80, Record());
    for (int i = 0; i < 100; ++i) {
      lookups.emplace_back(loop(), pool).Start("stuck.test", 80, [](int) { ADD_FAILURE(); });
    }
    while (resolver_->calls == 0) std::this_thread::yield();

    FileRequest file(loop(), pool);
    file.ReadFile("/proc/sys/kernel/ostype", [](IoResult) {});
    RunUntil([&] { return !file.pending(); });
    EXPECT_EQ(file.text(), "Linux\n");

    lookups[0].Cancel();
    EXPECT_EQ(Outcome(), ECANCELED);
  }
  EXPECT_FALSE(loop().RunNoWait());
  resolver_->gate.count_down();
  while (resolver_.use_count() > 1) std::this_thread::yield();
  EXPECT_EQ(resolver_->calls, 1);
}

// A numeric name exercises getaddrinfo without a query.
TEST(SystemResolver, ReturnsAddressesWithThePort) {
  const auto addresses = Resolver::System()->Lookup("127.0.0.1", 8080);
  ASSERT_EQ(addresses->size(), 1U);
  EXPECT_EQ(addresses->front().ToString(), "127.0.0.1:8080");
  EXPECT_EQ(Resolver::System()->Lookup("", 80).error(), EINVAL);
}

TEST(SystemResolver, SaysSoWhenNoDescriptorIsFree) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // So that it is the process's first look-up.
  auto look_up = [](bool reverse) {
    const rlimit none{0, 0};
    setrlimit(RLIMIT_NOFILE, &none);
    _exit(
        reverse
            ? Resolver::System()->ReverseLookup(SocketAddress::Parse("127.0.0.1:1").value()).error()
            : Resolver::System()->Lookup("localhost", 1).error());
  };
  for (const bool reverse : {false, true})
    EXPECT_EXIT(look_up(reverse), ::testing::ExitedWithCode(EMFILE), "");
}

}  // namespace
}  // namespace weft
