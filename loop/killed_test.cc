// What is left of a process once waitpid has returned for it.

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <string>

#include "gtest/gtest.h"
#include "weft/loop/pipe.h"
#include "weft/loop/socket.h"
#include "weft/loop/testing/backends.h"

namespace weft {
namespace {

using KilledTest = testing::BackendTest;
WEFT_ON_EACH_BACKEND(KilledTest);

TEST_P(KilledTest, ItsAddressesAreFreeAtOnce) {
  Host& host = Host::Kernel();
  // No other test's sockets are on this address, so none can take the ports meanwhile.
  const std::string own =
      "127.1." + std::to_string(getpid() / 250 % 250) + "." + std::to_string(getpid() % 250 + 1);
  for (int round = 0; round < 5; ++round) {
    const SocketAddress ip = SocketAddress::FromHost(own, 20000).value();
    const SocketAddress name =
        SocketAddress::Unix("@weft-killed-" + std::to_string(getpid())).value();
    Result<Descriptor> tcp = Listen(host, ip), local = Listen(host, name),
                       udp = BindDatagram(host, ip);
    if (round == 0 && !(tcp.ok() && udp.ok())) GTEST_SKIP() << "another program has the port";
    ASSERT_EQ((std::array{tcp.error(), local.error(), udp.error()}), (std::array{0, 0, 0}));
    const pid_t child = fork();
    if (child == 0) {
      const std::unique_ptr<Loop> loop = NewLoop();
      std::array<testing::Recorded, 3> waits;
      Descriptor accepted;
      std::array<char, 8> buffer;
      Envelope envelope;
      waits[0].Start(*loop, IoRequest::Accept(*tcp, accepted));
      waits[1].Start(*loop, IoRequest::Accept(*local, accepted));
      waits[2].Start(*loop, round % 2 == 0 ? IoRequest::Receive(*udp, buffer, envelope)
                                           : IoRequest::Read(*udp, buffer));
      loop->RunNoWait();
      raise(SIGKILL);
    }
    for (Descriptor* socket : {&*tcp, &*local, &*udp}) socket->Close();
    ASSERT_EQ(waitpid(child, nullptr, 0), child);
  }
}

}  // namespace
}  // namespace weft
