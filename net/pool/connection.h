// What a Pool needs to know of a protocol's connection.

#ifndef WEFT_NET_POOL_CONNECTION_H_
#define WEFT_NET_POOL_CONNECTION_H_

#include <cstddef>
#include <functional>
#include <optional>

namespace weft::net::pool {

// A connection is of one of two kinds. An exclusive one, as HTTP/1.1's, carries one call at a time,
// and belongs to no loop while it is idle. A shared one, as HTTP/2's, carries many calls, belongs
// to the loop that opened it, and closes by itself when it has been idle for long.
class Connection {
 public:
  // How many calls a shared connection can carry at once. Empty once it takes no more.
  using Capacity = std::optional<size_t>;

  // On any thread, when no call is using it. It must not wait.
  virtual ~Connection() = default;

  virtual bool is_shared() const { return false; }
  // For an exclusive one that has been idle: whether it still looks fit for a call.
  virtual bool IsGood() const { return true; }
  // For a shared one, on its loop: returns its capacity, and from now on tells `on_change` of it.
  // NOLINTNEXTLINE(performance-unnecessary-value-param): overrides keep the function.
  virtual Capacity Watch(std::function<void(Capacity)> /*on_change*/) { return 1; }
};

}  // namespace weft::net::pool

#endif  // WEFT_NET_POOL_CONNECTION_H_
