#include "weft/loop/host.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ctime>

#include "absl/base/no_destructor.h"

namespace weft {
namespace {

class KernelHost final : public Host {
 public:
  Result<int> Socket(int family, int type) override {
    const int fd = socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) return Errno{};
    return fd;
  }
  int Bind(int fd, const SocketAddress& address) override {
    return ErrorOf(bind(fd, address.data(), address.size()));
  }
  int Listen(int fd, int backlog) override { return ErrorOf(listen(fd, backlog)); }
  int Shutdown(int fd, int how) override { return ErrorOf(shutdown(fd, how)); }
  int Close(int fd) override {
    // Linux releases the number even when interrupted, so a retry could close someone else's.
    const int error = ErrorOf(close(fd));
    return error == EINTR ? 0 : error;
  }
  int SetOption(int fd, int level, int name, const void* value, socklen_t size) override {
    return ErrorOf(setsockopt(fd, level, name, value, size));
  }
  int GetOption(int fd, int level, int name, void* value, socklen_t size) override {
    return ErrorOf(getsockopt(fd, level, name, value, &size));
  }
  Result<SocketAddress> LocalAddress(int fd) override { return Address(getsockname, fd); }
  Result<SocketAddress> PeerAddress(int fd) override { return Address(getpeername, fd); }
  size_t Undelivered(int fd) override {
    int bytes = 0;
    return ioctl(fd, SIOCOUTQ, &bytes) == 0 ? bytes : 0;
  }
  bool HasInput(int fd) override {
    pollfd entry{.fd = fd, .events = POLLIN};
    return poll(&entry, 1, 0) != 0;
  }

  PeerState StateOfPeer(int fd) override {
    pollfd entry{.fd = fd, .events = POLLRDHUP};
    poll(&entry, 1, 0);
    if ((entry.revents & POLLHUP) != 0) return PeerState::kGone;
    return (entry.revents & POLLRDHUP) != 0 ? PeerState::kEnded : PeerState::kOpen;
  }

  DescriptorUse CountDescriptors() override {
    struct stat table{};
    rlimit files{};
    stat("/proc/self/fd", &table);
    getrlimit(RLIMIT_NOFILE, &files);
    return {.open = static_cast<size_t>(table.st_size), .limit = files.rlim_cur};
  }

  int AllowReal(std::string_view) override { return 0; }

  absl::Time WallTime() override {
    timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return absl::TimeFromTimespec(now);
  }
  uint64_t Random() override {
    uint64_t bits = 0;
    WEFT_REQUIRE(getentropy(&bits, sizeof bits) == 0, "the kernel refused getrandom");
    return bits;
  }

 private:
  static Result<SocketAddress> Address(int (*get)(int, sockaddr*, socklen_t*), int fd) {
    sockaddr_storage storage;
    auto* raw = reinterpret_cast<sockaddr*>(&storage);
    socklen_t size = sizeof storage;
    if (get(fd, raw, &size) < 0) return Errno{};
    return SocketAddress(raw, size);
  }
};

}  // namespace

Host& Host::Kernel() {
  static absl::NoDestructor<KernelHost> host;
  return *host;
}

}  // namespace weft
