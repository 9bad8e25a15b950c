#include "weft/coro/context.h"

#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>
#include <unwind.h>

#include <cfenv>
#include <csignal>
#include <cstdint>
#include <functional>
#include <utility>

#include "gtest/gtest.h"
#include "weft/coro/stack.h"

namespace weft {
namespace {

class ContextTest : public ::testing::Test {
 protected:
  ~ContextTest() override { pool_.Release(stack_); }

  Context Make(std::function<void()> body) {
    body_ = std::move(body);
    return {stack_.memory,
            [](void* argument) noexcept -> Context& {
              auto& test = *static_cast<ContextTest*>(argument);
              test.body_();
              return test.home_;
            },
            this};
  }

  StackPool pool_;
  Stack stack_ = *pool_.Acquire(kDefaultStackSize);
  Context home_;
  std::function<void()> body_;
};

TEST_F(ContextTest, StartsAlignedWithAnUnwindChainThatEnds) {
  int frames = 0;
  _Unwind_Reason_Code end = _URC_NO_REASON;
  Context other = Make([&] {
    EXPECT_EQ(reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) % 16, 0U);
    end = _Unwind_Backtrace(
        [](_Unwind_Context*, void* count) { return ++*static_cast<int*>(count), _URC_NO_REASON; },
        &frames);
  });
  home_.SwitchTo(other);
  EXPECT_EQ(end, _URC_END_OF_STACK);
  EXPECT_GT(frames, 2);
  EXPECT_LT(frames, 15);
}

TEST_F(ContextTest, KeepsItsOwnRoundingMode) {
  volatile double one = 1;
  const double nearest = one / 3;
  Context other = Make([&] {
    std::fesetround(FE_UPWARD);
    other.SwitchTo(home_);
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    EXPECT_GT(one / 3, nearest);
  });
  home_.SwitchTo(other);
  EXPECT_EQ(std::fegetround(), FE_TONEAREST);
  EXPECT_EQ(one / 3, nearest);
  home_.SwitchTo(other);
  EXPECT_EQ(std::fegetround(), FE_TONEAREST);
}

TEST_F(ContextTest, StartsWithItsMakersRoundingMode) {
  std::fesetround(FE_DOWNWARD);
  Context other = Make([] { EXPECT_EQ(std::fegetround(), FE_DOWNWARD); });
  std::fesetround(FE_TONEAREST);
  home_.SwitchTo(other);
  EXPECT_EQ(std::fegetround(), FE_TONEAREST);
}

TEST_F(ContextTest, ASignalJustBeforeASwitchIsNotLeftBehind) {
  static volatile std::sig_atomic_t heard;
  heard = 0;
  const auto previous = std::signal(SIGUSR1, [](int) { heard = 1; });
  const pid_t process = getpid();
  const pid_t thread = gettid();
  // A raw call, so that a sanitizer takes the signal for one from outside.
  Context other = Make([&] { syscall(SYS_tgkill, process, thread, SIGUSR1); });
  home_.SwitchTo(other);
  EXPECT_TRUE(heard != 0);
  std::signal(SIGUSR1, previous);
}

TEST_F(ContextTest, SurvivesSignalsInMidSwitch) {
  const auto previous = std::signal(SIGALRM, [](int) {});
  itimerval timer{.it_interval = {.tv_usec = 200}, .it_value = {.tv_usec = 200}};
  setitimer(ITIMER_REAL, &timer, nullptr);
  constexpr uint64_t kRounds = 100'000;
  uint64_t theirs = 0;
  Context other = Make([&] {
    for (uint64_t i = 1; i <= kRounds; ++i) theirs += i, other.SwitchTo(home_);
  });
  uint64_t ours = 0;
  for (uint64_t i = 0; i <= kRounds; ++i) ours += i, home_.SwitchTo(other);
  timer = {};
  setitimer(ITIMER_REAL, &timer, nullptr);
  std::signal(SIGALRM, previous == SIG_DFL ? SIG_IGN : previous);  // One may still be on its way.
  EXPECT_EQ(ours, kRounds * (kRounds + 1) / 2);
  EXPECT_EQ(theirs, ours);
}

}  // namespace
}  // namespace weft
