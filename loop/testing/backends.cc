#include "weft/loop/testing/backends.h"

#include <sys/resource.h>
#include <unistd.h>

#include <random>
#include <stdexcept>
#include <utility>

#include "weft/loop/sim/sim_backend.h"
#include "weft/loop/socket.h"

namespace weft::testing {

std::string NameOf(const ::testing::TestParamInfo<BackendKind>& test) {
  return test.param == kSimulated ? "sim" : AbslUnparseFlag(test.param);
}

bool LittleLockedMemory() {
  rlimit locked{};
  getrlimit(RLIMIT_MEMLOCK, &locked);
  return locked.rlim_cur < 1 << 20;
}

void BackendTest::SetUp() {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A ring does not survive fork.
  if (GetParam() == BackendKind::kIoUring && geteuid() != 0 && LittleLockedMemory()) {
    GTEST_SKIP() << "the tests of io_uring need a ulimit -l of 1024 or more";
  }
  SkipIfRefused();
}

void BackendTest::SkipIfRefused() {
  if (GetParam() != BackendKind::kIoUring) return;
  // Asked once, since a refusal for want of locked memory takes two seconds.
  static std::string why;
  static const bool available = Loop::Create({.backend = GetParam(), .ring_entries = 8}, &why).ok();
  if (!available) GTEST_SKIP() << why;
}

std::unique_ptr<Loop> BackendTest::NewLoop(unsigned ring_entries) {
  if (simulated()) {
    const auto world = std::make_shared<sim::World>(1, sim::Conditions{.short_io = 0});
    return std::make_unique<Loop>(std::make_unique<sim::SimBackend>(
        std::make_shared<sim::SimHost>(world, world->AddMachine("host"))));
  }
  std::string why;
  auto loop = Loop::Create({.backend = GetParam(), .ring_entries = ring_entries}, &why);
  if (!loop.ok()) throw std::runtime_error(why);
  return *std::move(loop);
}

void LoopTest::SetUp() {
  BackendTest::SetUp();
  if (!IsSkipped()) loop_ = NewLoop();
}

void LoopTest::Settle() {
  for (int turn = 0; turn < 5; ++turn) loop_->RunNoWait();
}

IoResult LoopTest::Await(const IoRequest& request) {
  Recorded recorded;
  recorded.Start(*loop_, request);
  RunUntil([&] { return recorded.completions > 0; });
  return recorded.result;
}

void LoopTest::SendBehindTheLoop(Descriptor& socket, std::string_view bytes) {
  IoRequest request = IoRequest::Write(socket, bytes);
  request.fd = socket.fd();
  const IoResult sent = simulated() ? static_cast<sim::SimHost&>(socket.host()).Attempt(request)
                                    : ResultOf(send(socket.fd(), bytes.data(), bytes.size(), 0));
  EXPECT_EQ(*sent, bytes.size());
}

Descriptor LoopTest::NewListener() {
  return *Listen(loop_->host(), SocketAddress::Parse("127.0.0.1:0").value());
}

Connection LoopTest::Connect() {
  Descriptor listener = NewListener();
  Connection connection{.near = *OpenSocket(loop_->host(), AF_INET, SOCK_STREAM)};
  EXPECT_EQ(Await(IoRequest::Connect(connection.near, *LocalAddress(listener))).error(), 0);
  EXPECT_EQ(Await(IoRequest::Accept(listener, connection.far)).error(), 0);
  return connection;
}

void Recorded::Start(Loop& loop, const IoRequest& request) {
  loop.Start(operation, request, [this](IoResult outcome) {
    result = outcome;
    ++completions;
  });
}

std::string Pattern(size_t size) {
  std::minstd_rand random(1);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random() >> 8);
  return bytes;
}

}  // namespace weft::testing
