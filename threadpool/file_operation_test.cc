// Which of the ring and the pool carries a transfer, with a ring and a clock that the test scripts.

#include <fcntl.h>
#include <sys/uio.h>

#include <cerrno>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include "gtest/gtest.h"
#include "weft/loop/backend.h"
#include "weft/loop/loop.h"
#include "weft/loop/testing/process_state.h"
#include "weft/loop/unique_fd.h"
#include "weft/threadpool/file_request.h"
#include "weft/threadpool/thread_pool.h"

namespace weft {
namespace {

class ScriptedRing final : public Backend {
 public:
  std::string_view name() const override { return "scripted"; }
  Host& host() override { return Host::Kernel(); }
  bool carries_files() const override { return true; }
  Instant Now() override { return Instant::FromNanos(nanos); }
  void Cancel(Operation&) override {}
  void Wait(Instant) override { std::this_thread::yield(); }
  void Wake() override {}

  IoResult Start(Operation& operation) override {
    ++steps;
    const IoRequest& request = RequestOf(operation);
    iovec piece = *static_cast<const iovec*>(request.data);
    if (!script.empty()) {
      const IoResult next = script.front();
      script.pop_front();
      if (!next.ok()) return next;
      piece.iov_len = *next;
    }
    return ResultOf(pwritev(request.fd, &piece, 1, *static_cast<const int64_t*>(request.detail)));
  }

  std::deque<IoResult> script;  // For the next writes: an error, or how much to write.
  int steps = 0;
  int64_t nanos = 0;
};

class FileOperationTest : public ::testing::Test {
 protected:
  // In a thread of its own, which has seen no other loop's calls.
  template <typename Body>
  void WithLoop(Body body) {
    std::thread([&, this] {
      auto ring = std::make_unique<ScriptedRing>();
      ScriptedRing& script = *ring;
      Loop loop(std::move(ring));
      body(script, [&, this](std::string_view bytes, bool cancel = false) {
        FileRequest request(loop, pool_);
        IoResult result = 0;
        request.Write({.fd = file_.get(), .suits_ring = true}, bytes, 0,
                      [&result](IoResult outcome) { result = outcome; });
        if (cancel) request.Cancel();
        loop.Run();
        return result;
      });
    }).join();
  }

  const testing::TempDirectory directory_;
  const UniqueFd file_{open(directory_.Write("file", "").c_str(), O_WRONLY | O_CLOEXEC)};
  ThreadPool pool_;
};

TEST_F(FileOperationTest, ThePoolFinishesWhatTheRingGivesBack) {
  WithLoop([this](ScriptedRing& ring, auto write) {
    ring.script = {Errno{ECANCELED}};
    EXPECT_EQ(*write("first"), 5U);
    EXPECT_EQ(directory_.Read("file"), "first");
    ring.script = {Errno{ECANCELED}};
    EXPECT_EQ(write("never", true).error(), ECANCELED);
    EXPECT_EQ(directory_.Read("file"), "first");
    // What has begun is finished, even if it was cancelled.
    ring.script = {2, Errno{ECANCELED}};
    EXPECT_EQ(*write("second", true), 6U);
    EXPECT_EQ(directory_.Read("file"), "second");
    EXPECT_EQ(ring.steps, 4);
  });
}

TEST_F(FileOperationTest, AQuickRunOfBufferedCallsMovesToThePoolAndBack) {
  WithLoop([](ScriptedRing& ring, auto write) {
    auto on_ring = [&](int64_t gap_nanos) {
      ring.steps = 0;
      for (int i = 0; i < 40; ++i, ring.nanos += gap_nanos) EXPECT_EQ(*write("row"), 3U);
      return ring.steps;
    };
    ring.nanos = 1'000'000'000;
    EXPECT_EQ(on_ring(1'000'000), 40);
    EXPECT_EQ(on_ring(1000), 16);
    EXPECT_EQ(on_ring(1000), 0);
    EXPECT_EQ(on_ring(1'000'000), 35);
  });
}

}  // namespace
}  // namespace weft
