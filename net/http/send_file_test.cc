// Files as bodies, whether they are copied or spliced.

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/channel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/file.h"
#include "weft/coro/io.h"
#include "weft/coro/paths.h"
#include "weft/coro/status.h"
#include "weft/coro/stream.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/socket.h"
#include "weft/loop/testing/process_state.h"
#include "weft/net/http/internal/http1/splice.h"
#include "weft/net/http/internal/http1/truncation_watch.h"
#include "weft/net/http/middleware.h"
#include "weft/net/http/testing.h"
#include "weft/queue/require.h"

namespace weft::http {
namespace {

constexpr int64_t kLarge = int64_t{24} << 20;

class SendFileTest : public ServedTest {
 protected:
  // It has no zeros, so that those of a truncation show.
  static std::string_view Block() {
    static const std::string block = [] {
      std::string bytes = testing::Pattern(100'003);
      std::ranges::replace(bytes, '\0', 'x');
      return bytes;
    }();
    return block;
  }

  void Fill(int64_t size) {
    const File file = *File::Open(path_, {.flags = O_WRONLY | O_CREAT});
    for (int64_t at = 0; at < size; at += std::ssize(Block()))
      EXPECT_OK(file.Write(Block().substr(0, size - at), at));
  }

  // Its small window leaves the server less than a large file to copy.
  net::TcpStream Ask(int64_t offset, int64_t size) {
    Descriptor socket = *OpenSocket(Host::Kernel(), AF_INET, SOCK_STREAM);
    EXPECT_EQ(SetOption(socket, SOL_SOCKET, SO_RCVBUF, 128 << 10), 0);
    EXPECT_TRUE(AwaitIo(IoRequest::Connect(socket, listener_.address())).ok());
    net::TcpStream stream(std::move(socket), listener_.address());
    EXPECT_OK(stream.WriteAll(Get(absl::StrCat("GET /", offset, "?", size))));
    EXPECT_THAT(ReadThrough(stream, "\r\n\r\n"), StartsWith("HTTP/1.1 200"));
    return stream;
  }

  // Reads those bytes of the file. Gives DataLoss if they all came, but some were wrong.
  static absl::Status Check(Stream& stream, int64_t offset, int64_t size) {
    bool right = true;
    std::string got(Block().size(), '\0');
    for (const int64_t end = offset + size; offset < end;) {
      const std::string_view expected = Block().substr(offset % Block().size(), end - offset);
      WEFT_ASSIGN_OR_RETURN(const size_t count, stream.Read({got.data(), expected.size()}));
      if (count == 0) return absl::OutOfRangeError("it ended early");
      right = right && expected.starts_with({got.data(), count});
      offset += static_cast<int64_t>(count);
    }
    return right ? absl::OkStatus() : absl::DataLossError("wrong bytes");
  }

  const testing::TempDirectory directory_;
  const std::string path_ = directory_.path() + "/file";
  const std::function<absl::Status(Request&, Response&)> send_ = [this](Request& request,
                                                                        Response& response) {
    WEFT_ASSIGN_OR_RETURN(const File file, File::Open(path_));
    return response.SendFile(file, std::stoll(std::string(request.path().substr(1))),
                             std::stoull(std::string(request.query())));
  };
};
WEFT_ON_EACH_BACKEND_AND_VERSION(SendFileTest);

TEST_P(SendFileTest, SendsAnyRangeAndKeepsTheConnection) {
  std::atomic<uint64_t> written = 0;
  options_.on_response = [&](const Request&, const Response& response) {
    written += response.bytes_written();
  };
  Run(send_, [&] {
    Fill(kLarge);
    for (const auto& [offset, size] :
         {std::pair<int64_t, int64_t>{5, 0}, {1, 7}, {3, 300'000}, {11, kLarge - 11}}) {
      net::TcpStream stream = Ask(offset, size);
      EXPECT_OK(Check(stream, offset, size));
      EXPECT_OK(stream.WriteAll(Get("HEAD /0?9", "Connection: close\r\n")));
      EXPECT_EQ(WithoutDates(*ReadToEnd(stream)),
                "HTTP/1.1 200 OK\r\nContent-Length: 9\r\nConnection: close\r\n\r\n");
    }
  });
  EXPECT_EQ(written, uint64_t{7 + 300'000 + kLarge - 11});
  EXPECT_THAT(errors_, IsEmpty());
}

// The cut falls inside a page that is on its way, and the kernel zeroes the rest of that page.
TEST_P(SendFileTest, AFileThatShrinksNeverPassesForWhole) {
  Run(send_, [&] {
    for (const int64_t read : {int64_t{1} << 20, kLarge - 100'000}) {
      Fill(kLarge);
      net::TcpStream stream = Ask(0, kLarge);
      EXPECT_OK(Check(stream, 0, read));
      EXPECT_OK(Sleep(absl::Milliseconds(20)));
      std::filesystem::resize_file(path_, read + 1001);
      const absl::Status rest = Check(stream, read, kLarge - read);
      EXPECT_TRUE(ErrnoOf(rest) == ECONNRESET || (rest.ok() && read > kLarge / 2)) << rest;
    }
  });
  EXPECT_THAT(errors_, ::testing::Contains(EndsWith("the file shrank while it was being sent")));
}

TEST_P(SendFileTest, NorDoesOneThatGrowsBackButOneThatOnlyGrowsIsSent) {
  constexpr int64_t kRead = 1 << 20;
  Run(send_, [&] {
    for (const bool shrinks : {false, true}) {
      Fill(kLarge);
      net::TcpStream stream = Ask(0, kLarge);
      EXPECT_OK(Check(stream, 0, kRead));
      EXPECT_OK(Sleep(absl::Milliseconds(20)));
      if (shrinks) std::filesystem::resize_file(path_, kRead + 1001);
      Fill(kLarge + 5000);
      const absl::Status rest = Check(stream, kRead, kLarge - kRead);
      // Where nothing is spliced, each byte is one that the file held.
      const File file = *File::Open(path_);
      const bool spliced =
          internal::MaySplice({.file = file, .offset = 0, .size = kLarge}, stream) &&
          internal::TruncationWatch().Start(file.handle().fd, 0);
      EXPECT_TRUE(shrinks && spliced ? ErrnoOf(rest) == ECONNRESET : rest.ok()) << rest;
    }
  });
}

TEST_P(SendFileTest, AClientThatStallsOrLeavesEndsTheHandler) {
  options_.limits.write_timeout = absl::Seconds(1);
  constexpr int64_t kRead = 4 << 20;
  Channel<bool> whole(2);
  options_.on_response = [&](const Request&, const Response& response) {
    EXPECT_GE(response.bytes_written(), uint64_t{kRead});
    EXPECT_OK(whole.Send(response.whole()));
  };
  Run(send_, [&] {
    Fill(kRead);
    std::filesystem::resize_file(path_, int64_t{1} << 30);
    for (const bool leaves : {false, true}) {
      net::TcpStream stream = Ask(0, int64_t{1} << 30);
      EXPECT_OK(Check(stream, 0, kRead));
      if (leaves) EXPECT_OK(stream.Close());
      EXPECT_EQ(*whole.Receive(), false);
    }
  });
}

TEST_P(SendFileTest, AFilterSeesEveryByte) {
  struct Counter final : ResponseFilter {
    absl::Status Write(std::string_view bytes) override {
      seen += std::ssize(bytes);
      return ResponseFilter::Write(bytes);
    }
    int64_t seen = 0;
  } counter;
  Run([&](Request& request,
          Response& response) { return WithFilter(request, response, send_, counter); },
      [&] {
        Fill(kLarge);
        net::TcpStream stream = Ask(0, kLarge);
        EXPECT_OK(Check(stream, 0, kLarge));
      });
  EXPECT_EQ(counter.seen, kLarge);
}

TEST_P(SendFileTest, ARangeThatIsNotInTheFileGetsAnErrorsReply) {
  Run(send_, [&] {
    Fill(10);
    for (const char* range : {"5?6", "-1?1", "1?18446744073709551615"})
      EXPECT_EQ(client_->Fetch({.url = url_ + range})->status, 500) << range;
  });
}

}  // namespace
}  // namespace weft::http
