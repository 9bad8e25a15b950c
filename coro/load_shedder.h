// Keeps a server useful when it is asked for more than it can do, with nothing to tune. An HTTP
// server has one behind Limits::shed_load.
//
//   absl::Status status = shedder.Run("search", [&] { return Search(query); });
//   if (weft::WasShed(status)) return stream.WriteAll("BUSY\n");
//
// Work waits for admission while the loop has a full turn of it already, or while earlier work of
// its kind stands in line for a shared Semaphore, Mutex, ResourcePool or Offload, for one of a
// client's connections, or for a core on the pool. Other waits, as for a socket or a Channel, are
// not seen. Kinds take turns, so a cheap one is not held up by a dear one.
//
// A backlog that shrinks is a burst, and is served. One that has grown for half a second is an
// overload: the newest are admitted, and the rest are refused within about 20 ms. None waits for
// more than two seconds.
//
// Threads: fibers of one Runtime. Each loop decides for itself.
// Lifetime: it outlives its calls.

#ifndef WEFT_CORO_LOAD_SHEDDER_H_
#define WEFT_CORO_LOAD_SHEDDER_H_

#include <memory>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace weft {
namespace internal {
class AdmissionGate;
}

class LoadShedder {
 public:
  LoadShedder();
  ~LoadShedder();

  // Returns what `work` does. If it is refused or cancelled while waiting, `work` never runs. Past
  // 256 kinds, new ones count as one.
  absl::Status Run(std::string_view kind, absl::FunctionRef<absl::Status()> work);

 private:
  std::vector<std::unique_ptr<internal::AdmissionGate>> gates_;  // One for each loop.
};

// Whether `status` is that refusal, which is a ResourceExhausted.
bool WasShed(const absl::Status& status);

}  // namespace weft

#endif  // WEFT_CORO_LOAD_SHEDDER_H_
