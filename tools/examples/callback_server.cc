// A server on //loop alone, with no fibers: it sends back what it receives, in upper case.
//
//   callback_server [PORT]

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "weft/loop/full_write.h"
#include "weft/loop/loop.h"
#include "weft/loop/signal_watcher.h"
#include "weft/loop/socket.h"
#include "weft/loop/timer.h"

namespace {

using weft::IoRequest;
using weft::IoResult;

// Always has exactly one operation pending, and deletes itself when that one fails.
class Connection : public weft::ListNode<> {
 public:
  Connection(weft::Loop& loop, weft::Descriptor socket) : loop_(loop), socket_(std::move(socket)) {
    Read();
  }

  void Stop() {
    stopping_ = true;
    loop_.Cancel(read_);
    write_.Cancel();
  }

 private:
  ~Connection() { Unlink(); }

  void Read() {
    idle_.Start(loop_, absl::Seconds(30), [this] { Stop(); });
    loop_.Start(read_, IoRequest::Read(socket_, buffer_), [this](IoResult size) {
      // Success beats cancellation, so a read may still succeed after Stop.
      if (!size.ok() || *size == 0 || stopping_) return delete this;
      Reply(*size);
    });
  }

  void Reply(size_t size) {
    for (size_t i = 0; i < size; ++i) buffer_[i] = absl::ascii_toupper(buffer_[i]);
    write_.Start(loop_, socket_, {buffer_.data(), size}, [this](int error) {
      if (error != 0 || stopping_) return delete this;
      Read();
    });
  }

  weft::Loop& loop_;
  weft::Descriptor socket_;
  weft::Operation read_;
  weft::FullWrite write_;
  weft::Timer idle_;
  std::array<char, 4096> buffer_;
  bool stopping_ = false;
};

class Server {
 public:
  Server(weft::Loop& loop, weft::Descriptor listener)
      : loop_(loop), listener_(std::move(listener)) {
    Accept();
  }

  void Stop() {
    stopping_ = true;
    pause_.Stop();
    loop_.Cancel(accept_);
    for (Connection& connection : connections_) connection.Stop();
  }

 private:
  void Accept() {
    loop_.Start(accept_, IoRequest::Accept(listener_, accepted_), [this](IoResult result) {
      if (stopping_) return;
      // Out of descriptors, most likely. Trying again at once would spin.
      if (!result.ok()) return pause_.Start(loop_, absl::Milliseconds(100), [this] { Accept(); });
      connections_.PushBack(*new Connection(loop_, std::move(accepted_)));
      Accept();
    });
  }

  weft::Loop& loop_;
  weft::Descriptor listener_;
  weft::Descriptor accepted_;
  weft::Operation accept_;
  weft::Timer pause_;
  weft::List<Connection> connections_;
  bool stopping_ = false;
};

int Fail(const char* what, int error) {
  std::fprintf(stderr, "callback_server: %s: %s\n", what, std::strerror(error));
  return 1;
}

}  // namespace

int main(int argc, char** argv) {
  const auto address =
      weft::SocketAddress::Parse(std::string("127.0.0.1:") + (argc > 1 ? argv[1] : "7000"));
  if (!address) return Fail("the port must be from 0 to 65535", EINVAL);
  auto created = weft::Loop::Create();
  if (!created.ok()) return Fail("creating the loop", created.error());
  weft::Loop& loop = **created;
  weft::Result<weft::Descriptor> listener = weft::Listen(loop.host(), *address);
  if (!listener.ok()) return Fail("listening", listener.error());
  const std::string bound = weft::LocalAddress(*listener)->ToString();

  Server server(loop, *std::move(listener));
  weft::SignalWatcher signals;
  const int error = signals.Start(loop, {SIGINT, SIGTERM}, [&](int) {
    signals.Stop();
    server.Stop();
  });
  if (error != 0) return Fail("watching signals", error);

  std::printf("listening on %s (%s)\n", bound.c_str(), std::string(loop.backend_name()).c_str());
  std::fflush(stdout);
  loop.Run();  // Returns when nothing is pending any more.
}
