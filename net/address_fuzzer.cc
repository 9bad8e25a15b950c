// Whatever is taken for an address is printed so that it reads back the same, and is plain text.

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "weft/net/address.h"
#include "weft/tools/fuzz/fuzz.h"

WEFT_FUZZ(input) {
  using weft::SocketAddress;
  using weft::net::HostAndPort;
  const std::string_view text = input.Rest();

  const auto target = HostAndPort::Parse(text);
  if (target.ok()) {
    const auto again = HostAndPort::Parse(target->ToString());
    WEFT_FUZZ_CHECK(again.ok() && again->host == target->host && again->port == target->port);
    WEFT_FUZZ_CHECK(std::ranges::all_of(target->host, absl::ascii_isgraph));
    WEFT_FUZZ_CHECK(HostAndPort::Parse(text, 1)->port == target->port);
  } else {
    WEFT_FUZZ_CHECK(std::ranges::none_of(target.status().message(), absl::ascii_iscntrl));
  }

  if (const auto address = SocketAddress::Parse(text)) {
    WEFT_FUZZ_CHECK(SocketAddress::Parse(address->ToString()) == address);
    WEFT_FUZZ_CHECK(SocketAddress::FromHost(address->host(), address->port()) == address);
    WEFT_FUZZ_CHECK(target.ok() && SocketAddress::FromHost(target->host, target->port) == address);
  }
  if (const auto local = SocketAddress::Unix(text)) WEFT_FUZZ_CHECK(local->ToString() == text);
}
