#include "weft/loop/pipe.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/stat.h>

#include "weft/loop/internal/arrival.h"
#include "weft/loop/socket.h"

namespace weft {

Result<Pipe> OpenPipe() {
  int ends[2];
  if (pipe2(ends, O_NONBLOCK | O_CLOEXEC) < 0) return Errno{};
  return Pipe{{Host::Kernel(), ends[0], Descriptor::Kind::kPipe},
              {Host::Kernel(), ends[1], Descriptor::Kind::kPipe}};
}

Result<std::pair<Descriptor, Descriptor>> OpenSocketPair(int type) {
  int ends[2];
  if (socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0) return Errno{};
  return std::pair{Descriptor(Host::Kernel(), ends[0], Descriptor::Kind::kSocket),
                   Descriptor(Host::Kernel(), ends[1], Descriptor::Kind::kSocket)};
}

Result<Descriptor> Adopt(UniqueFd fd) {
  struct stat status;
  if (fstat(fd.get(), &status) < 0) return Errno{};
  // An eventfd and its like have no type bits, and pass.
  if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode) || S_ISBLK(status.st_mode))
    return Errno{EPERM};
  if (fcntl(fd.get(), F_SETFL, fcntl(fd.get(), F_GETFL) | O_NONBLOCK) < 0 ||
      fcntl(fd.get(), F_SETFD, FD_CLOEXEC) < 0) {
    return Errno{};
  }
  if (!S_ISSOCK(status.st_mode))
    return Descriptor(Host::Kernel(), fd.Release(), Descriptor::Kind::kPipe);
  auto option = [number = fd.get()](int name) {
    int value = 0;
    Host::Kernel().GetOption(number, SOL_SOCKET, name, &value, sizeof value);
    return value;
  };
  const bool tcp = option(SO_TYPE) == SOCK_STREAM && option(SO_PROTOCOL) == IPPROTO_TCP;
  Descriptor socket(Host::Kernel(), fd.Release(),
                    tcp ? Descriptor::Kind::kTcp : Descriptor::Kind::kSocket);
  const Result<SocketAddress> local = LocalAddress(socket);
  if (option(SO_TYPE) == SOCK_DGRAM && local.ok()) {
    if (const int error = internal::NoteBinding(socket, *local)) return Errno{error};
  }
  return socket;
}

}  // namespace weft
