// SimHost's socket options. One that is not listed here fails the run.

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "weft/loop/sim/sim_host.h"
#include "weft/loop/sim/socket_state.h"

namespace weft::sim {
namespace {

struct Known {
  int level;
  int name;
  int usual = 0;
};

constexpr Known kOptions[] = {
    {SOL_SOCKET, SO_KEEPALIVE},
    {SOL_SOCKET, SO_LINGER},
    {SOL_SOCKET, SO_RCVBUF, 128 << 10},
    {SOL_SOCKET, SO_SNDBUF, 128 << 10},
    {IPPROTO_IP, IP_PKTINFO},
    {IPPROTO_IPV6, IPV6_RECVPKTINFO},
    {IPPROTO_IPV6, IPV6_V6ONLY},
    {IPPROTO_TCP, TCP_KEEPCNT, 9},
    {IPPROTO_TCP, TCP_KEEPIDLE, 7200},
    {IPPROTO_TCP, TCP_KEEPINTVL, 75},
    {IPPROTO_TCP, TCP_USER_TIMEOUT},
    // There is no TIME_WAIT to get around.
    {SOL_SOCKET, SO_REUSEADDR},
    // These only make packets earlier or later, and the seed tries both.
    {SOL_SOCKET, SO_PRIORITY},
    {IPPROTO_IP, IP_TOS},
    {IPPROTO_IPV6, IPV6_TCLASS},
    {IPPROTO_TCP, TCP_NODELAY},
    {IPPROTO_TCP, TCP_NOTSENT_LOWAT},
    {IPPROTO_TCP, TCP_QUICKACK},
};

const Known* Lookup(int level, int name) {
  const Known* const found = std::ranges::find_if(
      kOptions, [=](const Known& known) { return known.level == level && known.name == name; });
  return found != std::end(kOptions) ? found : nullptr;
}

std::string Describe(int level, int name) {
  if (level == SOL_SOCKET && name == SO_REUSEPORT) return "SO_REUSEPORT";
  const char* const layer = level == SOL_SOCKET     ? "SOL_SOCKET"
                            : level == IPPROTO_TCP  ? "IPPROTO_TCP"
                            : level == IPPROTO_IP   ? "IPPROTO_IP"
                            : level == IPPROTO_IPV6 ? "IPPROTO_IPV6"
                                                    : "another level";
  return absl::StrCat("socket option ", name, " of ", layer);
}

}  // namespace

int SimHost::State::Option(int level, int name) const {
  int value = Lookup(level, name)->usual;
  if (const auto found = options.find({level, name}); found != options.end())
    std::memcpy(&value, found->second.data(), sizeof value);
  return value;
}

bool SimHost::State::ResetsOnClose() const { return Option(SOL_SOCKET, SO_LINGER) != 0; }

int SimHost::SetOption(int fd, int level, int name, const void* value, socklen_t size) {
  State* const socket = Find(fd);
  if (socket == nullptr) return EBADF;
  if (Lookup(level, name) == nullptr) return AllowReal(Describe(level, name));
  if (level == IPPROTO_TCP && socket->type != SOCK_STREAM) return ENOPROTOOPT;
  const bool lingers = level == SOL_SOCKET && name == SO_LINGER;
  if (size < (lingers ? sizeof(linger) : sizeof(int))) return EINVAL;
  linger given{};  // Any other option is an int, in the place of its first field.
  std::memcpy(&given, value, lingers ? sizeof given : sizeof(int));
  if (given.l_onoff != 0 && given.l_linger != 0) return AllowReal("SO_LINGER with a time");
  const bool keeps_alive = name == TCP_KEEPCNT || name == TCP_KEEPIDLE || name == TCP_KEEPINTVL;
  if (level == IPPROTO_TCP && given.l_onoff < (keeps_alive ? 1 : 0)) return EINVAL;
  if (level == SOL_SOCKET && (name == SO_RCVBUF || name == SO_SNDBUF))
    given.l_onoff = 2 * std::clamp(given.l_onoff, 2304, 4 << 20);  // As Linux does.
  socket->options[{level, name}].assign(reinterpret_cast<const char*>(&given), sizeof given);
  ApplyOptions(*socket);
  return 0;
}

int SimHost::GetOption(int fd, int level, int name, void* value, socklen_t size) {
  const State* const socket = Find(fd);
  if (socket == nullptr) return EBADF;
  if (level == IPPROTO_TCP && name == TCP_INFO && socket->backlog >= 0) {
    tcp_info info{.tcpi_state = TCP_LISTEN};
    info.tcpi_unacked = socket->unaccepted.size();
    info.tcpi_sacked = socket->backlog;
    std::memcpy(value, &info, std::min<size_t>(size, sizeof info));
    return 0;
  }
  if (Lookup(level, name) == nullptr) return AllowReal(Describe(level, name));
  const int number = socket->Option(level, name);
  std::memset(value, 0, size);
  std::memcpy(value, &number, std::min<size_t>(size, sizeof number));
  return 0;
}

void SimHost::ApplyOptions(State& socket) {
  if (socket.end == nullptr) return;
  auto tcp = [&](int name) { return socket.Option(IPPROTO_TCP, name); };
  TcpSettings settings{.probe_patience = absl::Seconds(tcp(TCP_KEEPINTVL)) * tcp(TCP_KEEPCNT),
                       .send_buffer = static_cast<size_t>(socket.Option(SOL_SOCKET, SO_SNDBUF)),
                       .receive_buffer = static_cast<size_t>(socket.Option(SOL_SOCKET, SO_RCVBUF))};
  if (socket.Option(SOL_SOCKET, SO_KEEPALIVE) != 0)
    settings.probe_after = absl::Seconds(tcp(TCP_KEEPIDLE));
  if (tcp(TCP_USER_TIMEOUT) != 0) settings.user_timeout = absl::Milliseconds(tcp(TCP_USER_TIMEOUT));
  socket.end->Configure(settings);
}

}  // namespace weft::sim
