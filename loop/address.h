// The address of a socket: IPv4 or IPv6 with a port, or a Unix socket's name.
//
// Parsing never asks DNS. The one name it knows is "localhost", which is 127.0.0.1.
//
// Threads: a plain value.

#ifndef WEFT_LOOP_ADDRESS_H_
#define WEFT_LOOP_ADDRESS_H_

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weft {

namespace internal {

// Where a datagram arrived, on a socket that is bound to every address.
struct Arrival {
  int family;  // Of `address`, whose first four bytes hold an IPv4 one. AF_UNSPEC if unknown.
  unsigned interface;
  in6_addr address;
};

}  // namespace internal

class SocketAddress {
 public:
  // No address: its family is AF_UNSPEC.
  SocketAddress() = default;
  SocketAddress(const sockaddr* address, socklen_t size);

  // "127.0.0.1:80", "[::1]:80", "[fe80::1%eth0]:80" or "localhost:80".
  static std::optional<SocketAddress> Parse(std::string_view host_and_port);
  // As Parse, with the port apart. The brackets of an IPv6 address are optional.
  static std::optional<SocketAddress> FromHost(std::string_view host, uint16_t port);
  // A path, or "@name" in the abstract namespace. Empty if it is blank or over 107 bytes.
  static std::optional<SocketAddress> Unix(std::string_view name);

  int family() const { return storage_.any.sa_family; }
  // 0 for a Unix socket.
  uint16_t port() const;
  // The numeric address without brackets or port, or a Unix socket's name.
  std::string host() const;
  // The form that Parse or Unix reads.
  std::string ToString() const;

  const sockaddr* data() const { return &storage_.any; }
  socklen_t size() const { return size_; }

  bool operator==(const SocketAddress& other) const;

  // Not part of the public interface. A sender's address remembers which of this host's it sent to,
  // so that a reply leaves from that one. Comparing and printing ignore it.
  internal::Arrival arrival() const;
  void set_arrival(const internal::Arrival& arrival);

  template <typename Sink>
  friend void AbslStringify(Sink& sink, const SocketAddress& address) {
    sink.Append(address.ToString());
  }

 private:
  union {
    sockaddr_un local;  // First, as the largest, so that `{}` clears every byte that is used.
    sockaddr any;
    sockaddr_in v4;
    sockaddr_in6 v6;
    char bytes[sizeof(sockaddr_in6) +
               sizeof(internal::Arrival)];  // An IP address has room after it.
  } storage_{};
  socklen_t size_ = 0;
};

}  // namespace weft

#endif  // WEFT_LOOP_ADDRESS_H_
