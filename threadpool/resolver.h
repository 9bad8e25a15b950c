// The blocking calls behind name look-up. Tests and simulations supply their own.
//
// Threads: pool threads, several at once.

#ifndef WEFT_THREADPOOL_RESOLVER_H_
#define WEFT_THREADPOOL_RESOLVER_H_

#include <cerrno>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "weft/loop/address.h"
#include "weft/loop/result.h"

namespace weft {

// Look-up errors, as errno values.
inline constexpr int kNameNotFound = ENOENT;
inline constexpr int kNameServerFailed = EREMOTEIO;  // Trying again later may work.

class Resolver {
 public:
  // getaddrinfo and getnameinfo.
  static std::shared_ptr<Resolver> System();

  virtual ~Resolver() = default;

  // At least one address, in the order to try them.
  virtual Result<std::vector<SocketAddress>> Lookup(const std::string& host, uint16_t port) = 0;
  virtual Result<std::string> ReverseLookup(const SocketAddress&) { return Errno{kNameNotFound}; }
};

}  // namespace weft

#endif  // WEFT_THREADPOOL_RESOLVER_H_
