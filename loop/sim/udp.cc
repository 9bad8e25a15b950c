// SimHost's datagram sockets.

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "weft/loop/sim/sim_host.h"
#include "weft/loop/sim/socket_state.h"

namespace weft::sim {
namespace {

constexpr size_t kMaxDatagram = 65507;
constexpr size_t kBufferForEach = 512;  // Of SO_RCVBUF.
constexpr size_t kMaxBatch = 64;

// Only IPv4 gives a simulated host several addresses that one peer can reach.
internal::Arrival ArrivalAt(const SocketAddress& destination) {
  if (destination.family() != AF_INET || IsWildcard(destination)) return {};
  internal::Arrival arrival{.family = AF_INET};
  std::memcpy(&arrival.address, &reinterpret_cast<const sockaddr_in*>(destination.data())->sin_addr,
              sizeof(in_addr));
  return arrival;
}

}  // namespace

IoResult SimHost::AttemptOnDatagram(State& socket, const IoRequest& request) {
  using Kind = IoRequest::Kind;
  if (socket.error != 0) return Errno{std::exchange(socket.error, 0)};
  char* const data = static_cast<char*>(request.data);
  auto* const envelope = static_cast<Envelope*>(request.detail);

  if (request.kind == Kind::kWrite) return SendDatagram(socket, {data, request.size}, {});
  if (request.kind == Kind::kSend) {
    return envelope->descriptors.empty()
               ? SendDatagram(socket, {data, request.size}, envelope->address)
               : Errno{EINVAL};
  }
  if (request.kind == Kind::kSendBatch) {
    size_t count = 0;
    for (const auto& [bytes, to] : std::span(static_cast<const OutgoingDatagram*>(request.data),
                                             std::min(request.size, kMaxBatch))) {
      if (const IoResult sent = SendDatagram(socket, bytes, to); !sent.ok())
        return count > 0 ? count : sent;
      ++count;
    }
    return count;
  }
  if (request.kind == Kind::kWriteVector)
    return Errno{AllowReal("a vectored write on a UDP socket")};
  if (request.kind == Kind::kAccept) return Errno{EOPNOTSUPP};

  if (socket.datagrams.empty()) return Errno{EAGAIN};
  auto take = [&socket](IncomingDatagram& into) {
    const Datagram& datagram = socket.datagrams.front();
    into.size = datagram.bytes.copy(into.buffer.data(), into.buffer.size());
    into.from = datagram.from;
    into.truncated = into.size < datagram.bytes.size();
    socket.datagrams.pop_front();
  };
  if (request.kind == Kind::kReceiveBatch) {
    const size_t count = std::min({request.size, kMaxBatch, socket.datagrams.size()});
    std::ranges::for_each(std::span(static_cast<IncomingDatagram*>(request.data), count), take);
    return count;
  }
  IncomingDatagram one{.buffer = {data, request.size}};
  take(one);
  if (request.kind == Kind::kReceive) *envelope = {.address = one.from, .truncated = one.truncated};
  return one.size;
}

IoResult SimHost::SendDatagram(State& socket, std::string_view bytes, SocketAddress to) {
  if (to.size() == 0) to = socket.peer;
  if (to.size() == 0) return Errno{EDESTADDRREQ};
  if (bytes.size() > kMaxDatagram) return Errno{EMSGSIZE};
  Machine* const remote = world_->MachineAt(machine_, to);
  if (remote == nullptr) return Errno{ENETUNREACH};
  Result<SocketAddress> source = SourceFor(socket, to);
  if (!source.ok()) return Errno{source.error()};
  if (const internal::Arrival asked = to.arrival();
      asked.family == AF_INET && IsWildcard(socket.local)) {
    sockaddr_in own{.sin_family = AF_INET, .sin_port = htons(source->port())};
    std::memcpy(&own.sin_addr, &asked.address, sizeof own.sin_addr);
    source = SocketAddress(reinterpret_cast<sockaddr*>(&own), sizeof own);
  }

  const Link link = world_->LinkBetween(machine_, *remote);
  auto chance = [&](double probability) {
    return world_->choices().Chance(Concern::kNetwork, probability);
  };
  const int copies = chance(link.loss) ? 0 : chance(link.duplication) ? 2 : 1;
  if (copies != 1) {
    world_->Note(machine_, absl::StrCat("a datagram to ", remote->name, ":", to.port(),
                                        copies == 0 ? " is lost" : " is doubled"));
  }
  for (int i = 0; i < copies; ++i)
    Transmit(*world_, machine_, *remote, to, {*source, std::string(bytes)});
  return bytes.size();
}

void SimHost::Transmit(World& world, Machine& from, Machine& to, const SocketAddress& destination,
                       const Datagram& datagram) {
  world.After(world.Latency(from, to), [&world, &from, &to, destination, datagram] {
    if (!world.CanReach(from, to)) return;
    State* const receiver = to.host->BoundTo(SOCK_DGRAM, destination);
    if (receiver != nullptr && (receiver->peer.size() == 0 || receiver->peer == datagram.from)) {
      if (receiver->datagrams.size() < receiver->Option(SOL_SOCKET, SO_RCVBUF) / kBufferForEach) {
        receiver->datagrams.push_back(datagram);
        receiver->datagrams.back().from.set_arrival(ArrivalAt(destination));
      }
      return receiver->Changed();
    }
    // Only a connected sender hears that nobody was there.
    State* const sender =
        from.host != nullptr ? from.host->BoundTo(SOCK_DGRAM, datagram.from) : nullptr;
    if (sender == nullptr || sender->peer != destination) return;
    sender->error = ECONNREFUSED;
    sender->Changed();
  });
}

}  // namespace weft::sim
