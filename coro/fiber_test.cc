#include "weft/coro/fiber.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <exception>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/channel.h"
#include "weft/coro/combine.h"
#include "weft/coro/fiber_local.h"
#include "weft/coro/io.h"
#include "weft/coro/offload.h"
#include "weft/coro/paths.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/coro/waiter.h"
#include "weft/loop/pipe.h"
#include "weft/loop/testing/process_state.h"

namespace weft {
namespace {

WEFT_FIBER_SUITE(FiberTest);

WEFT_TEST(UsersTest, RunsInAFiber) { EXPECT_TRUE(InFiber()); }

WEFT_FIBER_TEST(FiberTest, SleepsAtLeastAsLongAsAsked) {
  const Instant start = Now();
  EXPECT_OK(Sleep(absl::Milliseconds(3)));
  EXPECT_GE(Now() - start, absl::Milliseconds(3));
  EXPECT_OK(Sleep(absl::Seconds(-1)));
}

WEFT_FIBER_TEST(FiberTest, YieldTakesTurns) {
  std::string order;
  auto take_turns = [&](char name) {
    return [&order, name] {
      for (int i = 0; i < 3; ++i) order += name, Yield();
    };
  };
  EXPECT_OK(All(take_turns('a'), take_turns('b'), take_turns('c')));
  EXPECT_EQ(order, "abcabcabc");
}

WEFT_FIBER_TEST(FiberTest, BusyFibersDoNotStarveTimersOrSockets) {
  bool slept = false;
  auto yielding = [&] {
    while (!slept) Yield();
  };
  auto failing = [&] {
    const Timeout expired(absl::ZeroDuration());
    while (!slept) Sleep(absl::Hours(1)).IgnoreError();
  };
  auto sockets = *OpenSocketPair();
  char byte = 0;
  auto read = [&] { slept = AwaitIo(IoRequest::Read(sockets.first, {&byte, 1})).ok(); };
  auto write = [&] {
    EXPECT_OK(Sleep(absl::Milliseconds(1)));
    EXPECT_TRUE(AwaitIo(IoRequest::Write(sockets.second, "x")).ok());
  };
  EXPECT_OK(All(yielding, yielding, failing, read, write));
  EXPECT_TRUE(slept);
}

WEFT_FIBER_TEST(FiberTest, EachHasItsOwnCaughtException) {
  auto rethrow_later = [](const char* text, int yields) {
    return [=] {
      EXPECT_FALSE(std::current_exception());
      try {
        try {
          throw std::runtime_error(text);
        } catch (...) {
          for (int i = 0; i < yields; ++i) Yield();
          throw;
        }
      } catch (const std::runtime_error& error) {
        EXPECT_STREQ(error.what(), text);
      }
    };
  };
  EXPECT_OK(All(rethrow_later("a", 1), rethrow_later("b", 3)));
  EXPECT_OK(All(rethrow_later("a", 3), rethrow_later("b", 1)));
}

WEFT_FIBER_TEST(FiberTest, UnwindingInOneIsInvisibleToOthers) {
  struct YieldsWhenDestroyed {
    ~YieldsWhenDestroyed() {
      Yield();
      EXPECT_EQ(std::uncaught_exceptions(), 1);
    }
  };
  auto unwind = [] {
    const YieldsWhenDestroyed local;
    throw std::runtime_error("unwinding");
  };
  EXPECT_OK(All([&] { EXPECT_THROW(unwind(), std::runtime_error); },
                [] { EXPECT_EQ(std::uncaught_exceptions(), 0); }));
}

WEFT_FIBER_TEST(FiberTest, FibersThatFailInTurnEachGetTheirOwnError) {
  auto fail = [](const char* path, int error) {
    return [=] {
      for (int round = 0; round < 20; ++round) {
        EXPECT_EQ(testing::ErrnoIn(Stat(path)), error);
        const int seen = access(path, F_OK) < 0 ? errno : 0;
        EXPECT_EQ(seen, error);
      }
    };
  };
  EXPECT_OK(All(fail("/no/such", ENOENT), fail("/dev/null/x", ENOTDIR)));
}

TEST_P(FiberTest, WithoutMemoryForStacksSpawnFailsAndTimersStillFire) {
  if (testing::kSanitized) GTEST_SKIP() << "a sanitizer cannot do without mmap";
  auto body = [] {
    testing::FailSystemCall(SYS_mmap, ENOMEM);
    EXPECT_TRUE(absl::IsResourceExhausted(
        WithScope([](Scope& scope) { return scope.Spawn({.stack_size = 1 << 20}, [] {}); })));
    EXPECT_OK(Sleep(absl::Milliseconds(1)));
  };
  std::thread([&] { testing::RunInFiber(body, Options({.loops = 1})); }).join();
}

WEFT_FIBER_TEST(FiberTest, StaysOnItsThread) {
  EXPECT_OK(WithScope([](Scope& scope) {
    return scope.Spawn({.loop = 1}, [] {
      const pid_t thread = gettid();
      EXPECT_OK(Sleep(absl::Microseconds(10)));
      EXPECT_OK(Offload([] {}));
      Channel<int> channel(1);
      auto sockets = *OpenSocketPair();
      EXPECT_OK(WithScope([&](Scope& inner) {
        WEFT_RETURN_IF_ERROR(inner.Spawn({.loop = 0}, [&] {
          WEFT_RETURN_IF_ERROR(channel.Send(1));
          EXPECT_TRUE(AwaitIo(IoRequest::Write(sockets.second, "x")).ok());
          return absl::OkStatus();
        }));
        EXPECT_OK(channel.Receive());
        char byte = 0;
        EXPECT_TRUE(AwaitIo(IoRequest::Read(sockets.first, {&byte, 1})).ok());
        return absl::OkStatus();
      }));
      EXPECT_EQ(gettid(), thread);
      EXPECT_EQ(CurrentLoopIndex(), 1U);
    });
  }));
}

WEFT_FIBER_TEST(FiberTest, SteadyStateAllocatesNothing) {
  size_t before = 0;
  for (int round = 0; round < 200; ++round) {
    if (round == 20) before = testing::Allocations();
    const Timeout timeout(absl::Hours(1));
    auto sleep = [] { return Sleep(absl::ZeroDuration()); };
    auto offload = [] { return Offload([] {}); };
    ASSERT_TRUE(All(Yield, sleep, offload).ok());
    ASSERT_TRUE(Race(testing::Forever, [] {}).ok());
  }
  EXPECT_EQ(testing::Allocations(), before);
}

WEFT_FIBER_TEST(FiberTest, ChildrenInheritLocalsAndKeepThemAlive) {
  static constinit FiberLocal<std::string> name;
  EXPECT_EQ(name.Get(), nullptr);
  const auto outer = name.Bind("outer");
  EXPECT_OK(WithScope([](Scope& scope) {
    const auto inner = name.Bind("inner, and too long for a short string");
    return scope.Spawn({.loop = 1}, [] {
      EXPECT_OK(Sleep(absl::Milliseconds(1)));
      EXPECT_TRUE(name.Get()->starts_with("inner"));
      const auto own = name.Bind("own");
      EXPECT_EQ(*name.Get(), "own");
    });
  }));
  EXPECT_EQ(*name.Get(), "outer");
}

WEFT_FIBER_TEST(FiberTest, AShadowedLocalIsNotKeptByLaterFibers) {
  static constinit FiberLocal<std::shared_ptr<int>> even, odd;
  static constinit FiberLocal<int> constant;
  const auto token = std::make_shared<int>();
  const auto outermost = constant.Bind(7);
  std::function<void(Scope&, int)> job = [&](Scope& scope, int number) {
    const auto binding = (number % 2 == 0 ? even : odd).Bind(token);
    ASSERT_LE(token.use_count(), 4);
    ASSERT_EQ(*constant.Get(), 7);
    if (number < 20'000) EXPECT_OK(scope.Spawn([&, number] { job(scope, number + 1); }));
  };
  EXPECT_OK(WithScope([&](Scope& scope) { return scope.Spawn([&] { job(scope, 0); }); }));
  EXPECT_EQ(token.use_count(), 1);
}

WEFT_FIBER_TEST(FiberTest, AWaitHasOneWinner) {
  for (int round = 0; round < 300; ++round) {
    Waiter waiter("test");
    bool woke = false;
    std::thread waker([&] {
      woke = waiter.Claim();
      if (woke) waiter.Wake();
    });
    const Timeout timeout(absl::Microseconds(round % 100));
    const bool ok = waiter.Wait().ok();
    waker.join();
    ASSERT_EQ(ok, woke);
  }
}

TEST(Waiter, WorksOnAPlainThread) {
  Waiter waiter("test");
  int value = 0;
  const std::jthread waker([&] { value = 7, waiter.Wake(); });
  EXPECT_OK(waiter.Wait());
  EXPECT_EQ(value, 7);
}

TEST_P(FiberTest, WaitingOutsideAFiberNamesTheRule) {
  EXPECT_DEATH(Yield(), "needs a fiber");
  auto in_callback = [](Callback<> wait) {
    testing::RunInFiber([wait] { return CurrentLoop().Post(wait), testing::Forever(); }, Options());
  };
  EXPECT_DEATH(in_callback([] { Sleep(absl::Seconds(1)).IgnoreError(); }), "needs a fiber");
  EXPECT_DEATH(in_callback([] { Waiter("test").WaitUntilWoken(); }), "callback cannot wait");
}

}  // namespace
}  // namespace weft
