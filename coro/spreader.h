// Runs each piece of work where it will least delay the rest, with nothing to tune. It learns what
// each kind of work costs. Cheap kinds run in the caller's fiber, and kinds that compute run in a
// fiber for kAnyLoop. An HTTP or gRPC server has one for its handlers.
//
//   absl::Status status = spreader.Run(request.type, [&] { return Answer(request); });
//
// A kind moves once it has averaged over about 40 µs of its loop's time, so one that is usually
// cheap and sometimes very costly moves too. Waits do not count, nor does a request's own I/O.
//
// When no other loop is free, the caller's loop does the work. But while that loop also has cheap
// work, and the others are usually free, a kind that takes over a millisecond first waits for one
// of them, for at most twice as long as it takes. A kind that is only sometimes that costly waits
// only for a loop that has just begun something.
//
// In a simulation the seed chooses which pieces move.
//
// Threads: fibers of the Runtime in which it was made. The work may run on any of its loops.
// Lifetime: it outlives its calls.

#ifndef WEFT_CORO_SPREADER_H_
#define WEFT_CORO_SPREADER_H_

#include <cstddef>
#include <memory>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace weft {

namespace internal {
class WorkCost;
}  // namespace internal

class Spreader {
 public:
  // Kinds whose numbers differ by a multiple of this count as one.
  static constexpr size_t kKinds = 1024;

  // `stack_size` is for the fibers that it spawns. 0 means the Runtime's default.
  explicit Spreader(size_t stack_size = 0);
  ~Spreader();

  // Returns or throws what `work` does. The caller's timeouts, cancellation and fiber-local values
  // apply to it. If it is to move, and is cancelled before a loop takes it, it does not run, and
  // the result is that cancellation.
  //
  // If some pieces of a kind are brief and others long, those with the same `detail`, such as a
  // URL, are expected to be alike.
  absl::Status Run(size_t kind, absl::FunctionRef<absl::Status()> work,
                   std::string_view detail = {});

 private:
  struct Piece;
  struct Sampler;

  // How many details it remembers.
  static constexpr size_t kDetails = 1024;

  internal::WorkCost& CostOfDetail(size_t kind, std::string_view detail) const;
  absl::Status RunAnywhere(const Piece& piece, const Sampler& sampler) const;

  const size_t stack_size_;
  // Both are null with one loop.
  std::unique_ptr<internal::WorkCost[]> costs_;  // The kinds', and then the details'.
  std::unique_ptr<Sampler[]> samplers_;          // One for each loop.
};

}  // namespace weft

#endif  // WEFT_CORO_SPREADER_H_
