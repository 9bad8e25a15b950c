// Lets a connection wait for its next request with no fiber, stack or buffer, in about 300 bytes.
// The HTTP server does this by itself. This is for other protocols.
//
//   absl::Status Handle(weft::net::TcpStream& tcp) {
//     Session& session = weft::net::ConnectionState<Session>();
//     weft::net::BufferedStream stream(tcp);
//     for (;;) {
//       WEFT_ASSIGN_OR_RETURN(bool more, weft::net::WaitOrPark(stream, absl::Minutes(5)));
//       if (!more) return absl::OkStatus();
//       WEFT_ASSIGN_OR_RETURN(std::string_view line, stream.ReadUntil("\n"));
//       if (line.empty()) return absl::OkStatus();
//       WEFT_RETURN_IF_ERROR(stream.WriteAll(session.Answer(line)));
//     }
//   }
//
// If no request comes within a second, or the loop is much busier than another, these calls give an
// error for the handler to return. Serve then parks the connection, and calls the handler again
// from the top when there is input, the timeout has passed or it drains. That call may be on
// another loop. So whatever must last, such as a TLS stream or whether a greeting was sent, belongs
// in ConnectionState. A BufferedStream need not: it is empty when the error is given.
//
// A parked connection belongs to Serve alone. No other fiber may keep a pointer to its stream, and
// the handler's own Timeout and CancelOn blocks have ended. A protocol whose server speaks unasked
// should keep its fibers instead.
//
// Threads: fibers only. Only the handler's own fiber parks, and not from inside a scope, All or
// Race. Anywhere else these calls just wait.

#ifndef WEFT_NET_PARK_H_
#define WEFT_NET_PARK_H_

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/coro/stream.h"

namespace weft::net {

// Reads the start of a request, as ReadUnlessDrained does. It gives 0 too once `idle_timeout` has
// passed, or the enclosing Timeout has while the connection was parked.
absl::StatusOr<size_t> ReadOrPark(Stream& stream, std::span<char> buffer,
                                  absl::Duration idle_timeout);

// The same with Stream::WaitForInput, which reads nothing. False means that the timeout has passed,
// or Serve is draining. The end of the stream counts as input. A caller that has already `waited`
// for input in some other way is parked that much sooner.
absl::StatusOr<bool> WaitOrPark(Stream& stream, absl::Duration idle_timeout,
                                absl::Duration waited = absl::ZeroDuration());

// Whether the connection would be better off on another loop. If so, the next ReadOrPark or
// WaitOrPark parks at once. This is for a protocol that does not make one of those calls after
// every request. Ask on the handler's loop, after a request or a batch of requests.
bool ShouldPark();

// Whether `status` is the error that parks this handler's connection. The handler may have added
// context to that error, in any way that keeps its message.
bool IsParking(const absl::Status& status);

namespace internal {

struct KeptState {
  virtual ~KeptState() = default;

  std::unique_ptr<KeptState> older;
};

template <typename T>
struct Kept final : KeptState {
  template <typename... Args>
  explicit Kept(std::in_place_t, Args&&... args) : value(std::forward<Args>(args)...) {}

  T value;
};

// The connection's list of states, which is locked for as long as this exists.
struct LockedStates {
  template <typename T>
  T* Find() const {
    for (KeptState* each = newest.get(); each != nullptr; each = each->older.get()) {
      if (auto* found = dynamic_cast<Kept<T>*>(each)) return &found->value;
    }
    return nullptr;
  }

  std::unique_lock<std::mutex> lock;
  std::unique_ptr<KeptState>& newest;
};

LockedStates LockStates();

}  // namespace internal

// This connection's T, or null if ConnectionState has not made one.
template <typename T>
T* FindConnectionState() {
  return internal::LockStates().Find<T>();
}

// This connection's T, which the first call makes from `args`. They are destroyed, the newest
// first, when the handler returns without parking. Outside Serve it stops the program.
//
// These two work on any loop. The requests of an HTTP/2 connection may run on several at once, so a
// T that they share needs a lock of its own. If their first calls race, each may make a T, and all
// but one are destroyed.
template <typename T, typename... Args>
T& ConnectionState(Args&&... args) {
  if (T* const found = FindConnectionState<T>()) return *found;
  // The constructor may wait, or make other states, so it runs without the lock.
  auto kept = std::make_unique<internal::Kept<T>>(std::in_place, std::forward<Args>(args)...);
  const internal::LockedStates states = internal::LockStates();
  if (T* const found = states.Find<T>()) return *found;
  T& value = kept->value;
  kept->older = std::move(states.newest);
  states.newest = std::move(kept);
  return value;
}

}  // namespace weft::net

#endif  // WEFT_NET_PARK_H_
