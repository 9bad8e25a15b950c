#include "weft/loop/sim/sim_host.h"

#include <netinet/in.h>

#include <algorithm>
#include <cerrno>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "weft/loop/sim/socket_state.h"

namespace weft::sim {
namespace {

constexpr uint16_t kFirstEphemeralPort = 32768;

}  // namespace

SimHost::SimHost(std::shared_ptr<World> world, Machine& machine)
    : world_(std::move(world)), machine_(machine) {
  if (std::exchange(machine.host, this) == nullptr) ++machine.boots;
  world_->NetworkChanged();
}

SimHost::~SimHost() {
  if (!crashed()) machine_.host = nullptr;
}

SimHost::State* SimHost::Find(int fd) {
  const auto found = sockets_.find(fd);
  return found == sockets_.end() ? nullptr : found->second.get();
}

void SimHost::Crash() {
  if (crashed()) return;
  machine_.host = nullptr;
  for (const auto& [fd, socket] : sockets_) {
    if (socket->end != nullptr) socket->end->Vanish();
    for (const auto& end : socket->unaccepted) end->Vanish();
    socket->Changed();
  }
}

std::shared_ptr<SimHost> SimHost::Kill() {
  auto successor = std::make_shared<SimHost>(world_, machine_);
  for (const auto& [fd, socket] : sockets_) {
    socket->CloseEnds();
    socket->Changed();
  }
  return successor;
}

void SimHost::ResetConnectionsTo(const Machine& remote) {
  auto reset = [&](const std::shared_ptr<TcpEnd>& end) {
    if (end != nullptr && &end->remote() == &remote) end->Reset();
  };
  for (const auto& [fd, socket] : sockets_) {
    reset(socket->end);
    std::ranges::for_each(socket->unaccepted, reset);
  }
}

Result<int> SimHost::Socket(int family, int type) {
  if (family == AF_UNIX) return Errno{AllowReal("a Unix socket")};
  if (family != AF_INET && family != AF_INET6) return Errno{EAFNOSUPPORT};
  if (type != SOCK_STREAM && type != SOCK_DGRAM) return Errno{ESOCKTNOSUPPORT};
  self_ = shared_from_this();
  sockets_[next_fd_] = std::make_unique<State>(State{.family = family, .type = type});
  return next_fd_++;
}

int SimHost::Close(int fd) {
  const auto entry = sockets_.extract(fd);
  if (entry.empty()) return EBADF;
  const State& socket = *entry.mapped();
  if (!crashed() && socket.label != nullptr)
    world_->Record(machine_, world_->caller(), socket.ResetsOnClose() ? "reset" : "close",
                   socket.label);
  socket.CloseEnds();
  if (sockets_.empty()) std::exchange(self_, nullptr).reset();
  return 0;
}

SimHost::State* SimHost::BoundTo(int type, const SocketAddress& destination) {
  for (const auto& [fd, socket] : sockets_) {
    if (socket->type != type || !socket->owns_port || socket->local.port() != destination.port())
      continue;
    const bool takes_family =
        socket->family == destination.family() ||
        (socket->family == AF_INET6 && socket->Option(IPPROTO_IPV6, IPV6_V6ONLY) == 0);
    if (socket->local == destination || (IsWildcard(socket->local) && takes_family))
      return socket.get();
  }
  return nullptr;
}

int SimHost::Bind(int fd, const SocketAddress& address) {
  State* const socket = Find(fd);
  if (socket == nullptr) return EBADF;
  if (socket->owns_port || address.family() != socket->family) return EINVAL;
  return world_->MachineAt(machine_, address) == &machine_ ? BindTo(*socket, address)
                                                           : EADDRNOTAVAIL;
}

int SimHost::BindTo(State& socket, const SocketAddress& address) {
  auto taken = [&](const SocketAddress& wanted) {
    return BoundTo(socket.type, wanted) != nullptr ||
           std::ranges::any_of(sockets_, [&](const auto& entry) {
             const State& other = *entry.second;
             return IsWildcard(wanted) && other.owns_port && other.type == socket.type &&
                    other.family == socket.family && other.local.port() == wanted.port();
           });
  };
  SocketAddress wanted = address;
  for (int attempt = 0; wanted.port() == 0 || taken(wanted); ++attempt) {
    if (address.port() != 0 || attempt == kFirstEphemeralPort) return EADDRINUSE;
    machine_.last_port = std::max<uint16_t>(machine_.last_port + 1, kFirstEphemeralPort);
    wanted = WithPort(address, machine_.last_port);
  }
  socket.local = wanted;
  socket.owns_port = true;
  socket.label =
      MakeLabel(absl::StrCat(socket.type == SOCK_STREAM ? "TCP" : "UDP", " port ", wanted.port()));
  return 0;
}

// Binds the socket if it is not bound yet.
Result<SocketAddress> SimHost::SourceFor(State& socket, const SocketAddress& destination) {
  const bool local = IsLoopback(destination) || IsWildcard(destination);
  const bool v4 = destination.family() == AF_INET;
  const SocketAddress own = local ? *SocketAddress::FromHost(v4 ? "127.0.0.1" : "::1", 0)
                            : v4  ? machine_.v4
                                  : machine_.v6;
  if (const int error = socket.owns_port ? 0 : BindTo(socket, own)) return Errno{error};
  if (IsLoopback(socket.local) && world_->MachineAt(machine_, destination) != &machine_)
    return Errno{EINVAL};
  return IsWildcard(socket.local) ? WithPort(own, socket.local.port()) : socket.local;
}

int SimHost::Listen(int fd, int backlog) {
  State* const socket = Find(fd);
  if (socket == nullptr) return EBADF;
  if (socket->type != SOCK_STREAM || !socket->owns_port || socket->end != nullptr) return EINVAL;
  socket->backlog = std::clamp(backlog, 0, 4096);
  if (!crashed()) world_->Record(machine_, world_->caller(), "listen", socket->label);
  return 0;
}

int SimHost::OfferConnection(const std::shared_ptr<TcpEnd>& end) {
  State* const listener = BoundTo(SOCK_STREAM, end->local());
  if (listener == nullptr || listener->backlog < 0) return ECONNREFUSED;
  if (std::ssize(listener->unaccepted) > listener->backlog) return EAGAIN;
  listener->unaccepted.push_back(end);
  listener->Changed();
  return 0;
}

int SimHost::Shutdown(int fd, int how) {
  const State* const socket = Find(fd);
  if (socket == nullptr) return EBADF;
  if (how != SHUT_WR) return AllowReal("a shutdown of reading");
  const int error = socket->end != nullptr ? socket->end->Shutdown() : ENOTCONN;
  if (!crashed()) world_->Record(machine_, world_->caller(), "half-close", socket->label, error);
  return error;
}

Result<SocketAddress> SimHost::LocalAddress(int fd) {
  const State* const socket = Find(fd);
  return socket != nullptr ? Result(socket->local) : Errno{EBADF};
}

Result<SocketAddress> SimHost::PeerAddress(int fd) {
  const State* const socket = Find(fd);
  if (socket == nullptr) return Errno{EBADF};
  return socket->peer.size() > 0 ? Result(socket->peer) : Errno{ENOTCONN};
}

size_t SimHost::Undelivered(int fd) {
  const State* const socket = Find(fd);
  return socket != nullptr && socket->end != nullptr ? socket->end->undelivered() : 0;
}

bool SimHost::HasInput(int fd) {
  const State* const socket = Find(fd);
  return socket == nullptr || crashed() ||
         (socket->end != nullptr ? socket->end->has_input() : !socket->datagrams.empty());
}

PeerState SimHost::StateOfPeer(int fd) {
  const State* const socket = Find(fd);
  if (socket == nullptr || socket->end == nullptr) return PeerState::kOpen;
  if (crashed() || socket->end->failed()) return PeerState::kGone;
  return socket->end->got_fin() ? PeerState::kEnded : PeerState::kOpen;
}

void SimHost::SetRetry(const IoRequest& request, Callback<> retry) {
  State& socket = *Find(request.fd);
  (request.reads() ? socket.retry_reader : socket.retry_writer) = retry;
}

void SimHost::NoteStart(const IoRequest& request) {
  State& socket = *Find(request.fd);
  (request.reads() ? socket.reader : socket.writer) = world_->caller();
}

void SimHost::NoteResult(const IoRequest& request, IoResult result) {
  using enum IoRequest::Kind;
  if (crashed()) return;
  State& socket = *Find(request.fd);
  const IoRequest::Kind kind = request.kind;
  const bool accepted = kind == kAccept && result.ok();
  const bool ended = kind == kRead && result.ok() && *result == 0 && socket.type == SOCK_STREAM;
  const bool counts_bytes = result.ok() && !ended &&
                            (kind == kRead || kind == kReceive || kind == kWrite ||
                             kind == kWriteVector || kind == kSend);
  world_->Record(
      machine_, std::move(request.reads() ? socket.reader : socket.writer),
      ended               ? "read the end of"
      : kind == kReadable ? "wait for input on"
                          : request.name(),
      accepted ? Find(static_cast<Descriptor*>(request.data)->fd())->label : socket.label,
      result.error(), counts_bytes ? static_cast<int64_t>(*result) : -1);
}

IoResult SimHost::Attempt(const IoRequest& request) {
  if (crashed()) return Errno{ECANCELED};
  State& socket = *Find(request.fd);
  if (request.kind == IoRequest::Kind::kReadable)
    return Errno{HasInput(request.fd) || !socket.unaccepted.empty() ? 0 : EAGAIN};
  if (request.kind == IoRequest::Kind::kConnect)
    return Connect(socket, *static_cast<const SocketAddress*>(request.detail));
  return socket.type == SOCK_STREAM ? AttemptOnStream(socket, request)
                                    : AttemptOnDatagram(socket, request);
}

IoResult SimHost::AttemptOnStream(State& socket, const IoRequest& request) {
  if (request.kind == IoRequest::Kind::kAccept) return Accept(socket, request);
  if (socket.end == nullptr) return Errno{request.reads() ? ENOTCONN : EPIPE};
  char* const data = static_cast<char*>(request.data);
  if (request.kind == IoRequest::Kind::kRead) return socket.end->Read({data, request.size});
  if (request.kind == IoRequest::Kind::kWrite) return socket.end->Write({data, request.size});
  if (request.kind != IoRequest::Kind::kWriteVector)
    return Errno{AllowReal("messages on a TCP socket")};
  std::string joined;
  for (const iovec& piece : std::span(static_cast<const iovec*>(request.data), request.size)) {
    joined.append(static_cast<const char*>(piece.iov_base),
                  std::min<size_t>(piece.iov_len, (64 << 10) - joined.size()));
  }
  return socket.end->Write(joined);
}

void SimHost::Attach(State& socket, std::shared_ptr<TcpEnd> end) {
  socket.local = end->local();
  socket.peer = end->peer();
  socket.end = std::move(end);
  socket.end->on_change = [&socket] { socket.Changed(); };
  socket.label = MakeLabel(absl::StrCat(machine_.name, ":", socket.local.port(), "-",
                                        socket.end->remote().name, ":", socket.peer.port()));
  ApplyOptions(socket);
}

IoResult SimHost::Accept(State& listener, const IoRequest& request) {
  if (listener.backlog < 0) return Errno{EINVAL};
  if (listener.unaccepted.empty()) return Errno{EAGAIN};
  const int fd = *Socket(listener.family, SOCK_STREAM);
  State& socket = *Find(fd);
  socket.options = listener.options;
  Attach(socket, std::move(listener.unaccepted.front()));
  listener.unaccepted.pop_front();
  *static_cast<Descriptor*>(request.data) = {*this, fd, Descriptor::Kind::kTcp};
  if (request.detail != nullptr) *static_cast<SocketAddress*>(request.detail) = socket.peer;
  return 0;
}

IoResult SimHost::Connect(State& socket, const SocketAddress& to) {
  if (socket.end != nullptr) return Errno{socket.end->Connect()};
  if (to.family() != socket.family) return Errno{EAFNOSUPPORT};
  Machine* const remote = world_->MachineAt(machine_, to);
  if (remote == nullptr) return Errno{ENETUNREACH};
  const Result<SocketAddress> source = SourceFor(socket, to);
  if (!source.ok()) return Errno{source.error()};
  if (socket.type == SOCK_DGRAM) {
    socket.peer = to;
    return 0;
  }
  Attach(socket, std::make_shared<TcpEnd>(*world_, machine_, *remote, *source, to));
  return Errno{socket.end->Connect()};
}

}  // namespace weft::sim
