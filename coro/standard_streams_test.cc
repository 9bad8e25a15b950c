#include "weft/coro/standard_streams.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/testing/process_state.h"
#include "weft/loop/unique_fd.h"

namespace weft {
namespace {

using testing::ErrnoIn;

WEFT_FIBER_SUITE(StandardStreamTest);

struct Channel {
  const char* name;
  UniqueFd from;
  UniqueFd to;
};

// All blocking, as a shell would hand them over. A terminal's master side cannot be opened afresh,
// so it goes through the pool.
std::vector<Channel> Channels() {
  std::vector<Channel> channels;
  int ends[2];
  EXPECT_EQ(pipe2(ends, O_CLOEXEC), 0);
  channels.push_back({"pipe", UniqueFd(ends[0]), UniqueFd(ends[1])});
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
  channels.push_back({"socket", UniqueFd(ends[0]), UniqueFd(ends[1])});

  UniqueFd master(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  if (!master || unlockpt(master.get()) != 0) return channels;  // Some sandboxes have no terminals.
  UniqueFd terminal(open(ptsname(master.get()), O_RDWR | O_NOCTTY | O_CLOEXEC));
  termios raw;
  EXPECT_EQ(tcgetattr(terminal.get(), &raw), 0);
  cfmakeraw(&raw);
  EXPECT_EQ(tcsetattr(terminal.get(), TCSANOW, &raw), 0);
  channels.push_back({"typing", UniqueFd(dup(terminal.get())), UniqueFd(dup(master.get()))});
  channels.push_back({"display", std::move(master), std::move(terminal)});
  return channels;
}

WEFT_FIBER_TEST(StandardStreamTest, CarriesBulkWithoutBlockingOrChangingFlags) {
  const std::string sent = testing::Pattern(400'000);
  for (const Channel& channel : Channels()) {
    SCOPED_TRACE(channel.name);
    const auto from = *OpenSharedStream(channel.from.get());
    const auto to = *OpenSharedStream(channel.to.get());
    std::string received;
    std::array<char, 5000> buffer;
    {
      const Timeout timeout(absl::Milliseconds(1));
      EXPECT_EQ(ErrnoIn(from->Read(buffer)), ETIMEDOUT);
    }
    EXPECT_OK(All([&] { return to->WriteAll(sent); },
                  [&] {
                    EXPECT_OK(Sleep(absl::Milliseconds(5)));  // The writer stalls meanwhile.
                    while (received.size() < sent.size())
                      received.append(buffer.data(), *from->Read(buffer));
                  }));
    EXPECT_TRUE(received == sent);
    EXPECT_EQ((fcntl(channel.from.get(), F_GETFL) | fcntl(channel.to.get(), F_GETFL)) & O_NONBLOCK,
              0);
    EXPECT_OK(All([&] { EXPECT_EQ(ErrnoIn(from->Read(buffer)), ECANCELED); },
                  [&] { return from->Close(); }));
  }
}

WEFT_FIBER_TEST(StandardStreamTest, APipeEndsWhenItsOtherSideDoes) {
  Channel input = std::move(Channels()[0]);
  ASSERT_EQ(write(input.to.get(), "rest", 4), 4);
  input.to = {};
  EXPECT_EQ(*(*OpenSharedStream(input.from.get()))->ReadToEnd(100), "rest");

  Channel handed = std::move(Channels()[0]);
  const auto writer = *OpenSharedStream(handed.to.get());
  handed.to = {};
  EXPECT_OK(writer->CloseWrite());
  EXPECT_EQ(*(*OpenSharedStream(handed.from.get()))->ReadToEnd(100), "");

  Channel output = std::move(Channels()[0]);
  output.from = {};
  EXPECT_EQ(ErrnoIn((*OpenSharedStream(output.to.get()))->WriteAll("x")), EPIPE);
}

WEFT_FIBER_TEST(StandardStreamTest, AFileIsUsedAtItsSharedPosition) {
  const testing::TempDirectory directory;
  const UniqueFd file(open(directory.Write("file", "0123456789").c_str(), O_RDWR | O_CLOEXEC));
  ASSERT_EQ(lseek(file.get(), 6, SEEK_SET), 6);
  const auto stream = *OpenSharedStream(file.get());
  EXPECT_EQ(*stream->ReadToEnd(100), "6789");
  EXPECT_OK(stream->WriteAll("ab"));
  EXPECT_OK(stream->Close());
  ASSERT_EQ(write(file.get(), "c", 1), 1);
  EXPECT_EQ(directory.Read("file"), "0123456789abc");
  EXPECT_EQ(OpenSharedStream(-1).status().message(), "open fd -1: Bad file descriptor");
}

}  // namespace
}  // namespace weft
