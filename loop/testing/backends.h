// Runs a test suite on every back end.
//
//   using MyTest = weft::testing::LoopTest;
//   WEFT_ON_EACH_BACKEND(MyTest);
//   TEST_P(MyTest, Works) { loop().Run(); }

#ifndef WEFT_LOOP_TESTING_BACKENDS_H_
#define WEFT_LOOP_TESTING_BACKENDS_H_

#include <memory>
#include <optional>
#include <string>

#include "gtest/gtest.h"
#include "weft/loop/loop.h"

namespace weft::testing {

// As a test's parameter only: a loop on a simulated host.
inline constexpr auto kSimulated = static_cast<BackendKind>(255);

std::string NameOf(const ::testing::TestParamInfo<BackendKind>& test);

// Under 1 MiB, where a test's first rings can leave no room for the rest.
bool LittleLockedMemory();

// Skips the test where the kernel refuses the back end, or has room for too few rings.
class BackendTest : public ::testing::TestWithParam<BackendKind> {
 protected:
  void SetUp() override;
  static void SkipIfRefused();
  static bool simulated() { return GetParam() == kSimulated; }
  // On the simulated back end, each has a world of its own.
  static std::unique_ptr<Loop> NewLoop(unsigned ring_entries = LoopOptions().ring_entries);
};

struct Connection {
  Descriptor near;
  Descriptor far;
};

class LoopTest : public BackendTest {
 protected:
  void SetUp() override;

  Loop& loop() { return *loop_; }
  void ReplaceLoop(unsigned ring_entries) { loop_ = NewLoop(ring_entries); }

  template <typename Condition>
  void RunUntil(Condition condition) {
    while (!condition()) loop_->RunOnce();
  }
  // Gives whatever could happen the chance to.
  void Settle();
  // Starts the request and runs the loop until it completes.
  IoResult Await(const IoRequest& request);
  // Sends without giving the loop a turn, as another process would.
  void SendBehindTheLoop(Descriptor& socket, std::string_view bytes);
  // A listener on a free loopback port, and both ends of a new TCP connection.
  Descriptor NewListener();
  Connection Connect();

 private:
  std::unique_ptr<Loop> loop_;
};

// An operation that records its completions.
struct Recorded {
  void Start(Loop& loop, const IoRequest& request);

  Operation operation;
  IoResult result = 0;
  int completions = 0;
};

// `size` bytes in which a lost, repeated or swapped piece shows.
std::string Pattern(size_t size);

}  // namespace weft::testing

#define WEFT_ON_EACH_BACKEND(suite)                                                           \
  INSTANTIATE_TEST_SUITE_P(                                                                   \
      , suite, ::testing::Values(::weft::BackendKind::kEpoll, ::weft::BackendKind::kIoUring), \
      ::weft::testing::NameOf)

// The simulated one too, so that it cannot drift from the kernel.
#define WEFT_ON_EACH_BACKEND_AND_SIM(suite)                                            \
  WEFT_ON_EACH_BACKEND(suite);                                                         \
  INSTANTIATE_TEST_SUITE_P(Sim, suite, ::testing::Values(::weft::testing::kSimulated), \
                           ::weft::testing::NameOf)

#endif  // WEFT_LOOP_TESTING_BACKENDS_H_
