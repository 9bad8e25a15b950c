#include "weft/net/internal/connection.h"

#include <cstring>

#include "weft/coro/fiber.h"
#include "weft/net/internal/slabs.h"
#include "weft/net/tcp.h"
#include "weft/net/unix.h"

namespace weft::net::internal {

static_assert(sizeof(TcpStream) == sizeof(SocketStream) &&
              sizeof(UnixStream) == sizeof(SocketStream));

void Connection::Delete::operator()(SocketStream* unwanted) const {
  std::destroy_at(unwanted);
  memory->deallocate(unwanted, sizeof(SocketStream));
}

Connection::Connection(Descriptor socket, const SocketAddress& peer)
    : packed_socket(std::move(socket)) {
  if (peer.size() > packed_peer.size()) {
    MakeStream(peer);
    return;
  }
  peer_size = peer.size();
  std::memcpy(packed_peer.data(), peer.data(), peer_size);
}

void Connection::Pack() {
  if (state != nullptr || stream->write_closed() || stream->peer_address().size() != peer_size)
    return;
  packed_socket = std::move(stream->descriptor());
  stream = nullptr;
}

SocketStream& Connection::Unpack() {
  if (stream == nullptr)
    MakeStream({reinterpret_cast<const sockaddr*>(packed_peer.data()), peer_size});
  return *stream;
}

void Connection::MakeStream(const SocketAddress& peer) {
  std::pmr::memory_resource* const memory = SmallBlocks(CurrentLoopIndex());
  void* const block = memory->allocate(sizeof(SocketStream));
  if (packed_socket.kind() == Descriptor::Kind::kTcp) {
    stream = {::new (block) TcpStream(std::move(packed_socket), peer), {memory}};
  } else {
    stream = {::new (block) UnixStream(std::move(packed_socket), peer), {memory}};
  }
}

}  // namespace weft::net::internal
