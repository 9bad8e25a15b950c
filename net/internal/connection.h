// All that a server keeps of a connection that is parked. Every byte here is paid a million times.
//
// Threads: one loop's at a time.

#ifndef WEFT_NET_INTERNAL_CONNECTION_H_
#define WEFT_NET_INTERNAL_CONNECTION_H_

#include <netinet/in.h>

#include <array>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <utility>

#include "weft/loop/address.h"
#include "weft/loop/instant.h"
#include "weft/loop/operation.h"
#include "weft/net/park.h"
#include "weft/net/socket.h"
#include "weft/queue/list.h"

namespace weft::net::internal {

// It is in a shard's queue, in its parking lot, or in no list while its handler runs.
struct Connection : ListNode<> {
  enum class Arrival : uint8_t {
    kPrompt,
    kDelayed,        // It may have waited for long, in the listener's backlog or for a stack.
    kAfterLongRest,  // So it is likely to rest again after one request.
    kExpired,        // Its idle timeout has passed, or the server is draining.
  };

  Connection(Descriptor socket, const SocketAddress& peer);

  Descriptor& socket() { return stream != nullptr ? stream->descriptor() : packed_socket; }
  // Keeps only the socket and its peer, if nothing else refers to the stream or is special about
  // it.
  void Pack();
  SocketStream& Unpack();
  void MakeStream(const SocketAddress& peer);

  struct Delete {
    void operator()(SocketStream* unwanted) const;
    std::pmr::memory_resource* memory;
  };

  std::unique_ptr<SocketStream, Delete> stream;
  std::unique_ptr<KeptState> state;  // The newest first. It may refer to the stream.
  Descriptor packed_socket;
  Operation readable;
  Instant parked_at;
  Instant idle_until = Instant::Never();  // From parking until a request really begins.
  std::array<char, sizeof(sockaddr_in6)> packed_peer;
  uint8_t peer_size = 0;
  Arrival arrival = Arrival::kPrompt;
};

}  // namespace weft::net::internal

#endif  // WEFT_NET_INTERNAL_CONNECTION_H_
