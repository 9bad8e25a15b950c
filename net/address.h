// Addresses as users write them.
//
// Threads: any, except Resolve, which needs a fiber.

#ifndef WEFT_NET_ADDRESS_H_
#define WEFT_NET_ADDRESS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "weft/loop/address.h"

namespace weft::net {

struct HostAndPort {
  // "example.com:80", "127.0.0.1:80" or "[::1]:80". The port may be left out if there is a default.
  static absl::StatusOr<HostAndPort> Parse(std::string_view text,
                                           std::optional<uint16_t> default_port = {});

  std::string ToString() const;

  std::string host;  // Without brackets.
  uint16_t port = 0;
};

// As SocketAddress::Parse, with an error that says what is expected.
absl::StatusOr<SocketAddress> ParseAddress(std::string_view host_and_port);

// As weft::Lookup, with IPv6 and IPv4 addresses taking turns (RFC 8305). "localhost" is both
// loopback addresses, and needs no resolver.
absl::StatusOr<std::vector<SocketAddress>> Resolve(const HostAndPort& target);

}  // namespace weft::net

#endif  // WEFT_NET_ADDRESS_H_
