#include "weft/threadpool/resolver.h"

#include <netdb.h>

#include <algorithm>

#include "absl/base/no_destructor.h"
#include "absl/strings/match.h"
#include "weft/threadpool/executor.h"

namespace weft {
namespace {

Errno FromLookupError(int code) {
  // If glibc cannot open its own configuration, it says that there is no such name.
  const bool shortage = errno == EMFILE || errno == ENFILE || errno == ENOMEM;
  if (shortage || (code == EAI_SYSTEM && errno != 0)) return {};
  if (code == EAI_MEMORY) return {ENOMEM};
  if (code == EAI_FAMILY) return {EAFNOSUPPORT};
  const bool unknown = code == EAI_NONAME || code == EAI_NODATA || code == EAI_ADDRFAMILY;
  return {unknown ? kNameNotFound : kNameServerFailed};
}

class SystemResolver final : public Resolver {
 public:
  Result<std::vector<SocketAddress>> Lookup(const std::string& host, uint16_t port) override {
    if (host.empty() || absl::StrContains(host, '\0')) return Errno{EINVAL};
    const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    addrinfo* first = nullptr;
    errno = 0;
    const int code = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first);
    if (code != 0) return FromLookupError(code);
    std::vector<SocketAddress> addresses;
    for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
      const SocketAddress address(entry->ai_addr, entry->ai_addrlen);
      if (std::ranges::find(addresses, address) == addresses.end()) addresses.push_back(address);
    }
    freeaddrinfo(first);
    return addresses;
  }

  Result<std::string> ReverseLookup(const SocketAddress& address) override {
    char name[NI_MAXHOST];
    errno = 0;
    const int code =
        getnameinfo(address.data(), address.size(), name, sizeof name, nullptr, 0, NI_NAMEREQD);
    if (code != 0) return FromLookupError(code);
    return std::string(name);
  }
};

}  // namespace

std::shared_ptr<Resolver> Resolver::System() {
  static const absl::NoDestructor<std::shared_ptr<Resolver>> system(
      std::make_shared<SystemResolver>());
  return *system;
}

std::shared_ptr<Resolver> Executor::resolver() const {
  return resolver_ != nullptr ? resolver_ : Resolver::System();
}

}  // namespace weft
