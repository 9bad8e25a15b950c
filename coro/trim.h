// Gives back the memory that a burst of work has left idle. A server needs none of this: its
// runtime frees stacks by itself, and net::Serve has the heap trimmed.
//
// Threads: any fiber.

#ifndef WEFT_CORO_TRIM_H_
#define WEFT_CORO_TRIM_H_

#include "absl/status/status.h"

namespace weft {

class Runtime;

// Frees the stacks that this runtime keeps ready, with their page tables, and malloc's free memory.
// The end of a thread's heap can stay: on a loop, up to M_TRIM_THRESHOLD (see mallopt).
//
// It waits for each loop and for the pool, and any thread that allocates meanwhile may wait for it.
// An error or a cancellation leaves it part done.
absl::Status TrimMemory();

// While one exists, a runtime that releases idle stacks also gives back malloc's free memory, each
// time that its load has fallen to half. That runs on a loop, for at most 3% of the time.
class TrimHeapWhenCalm {
 public:
  TrimHeapWhenCalm();
  TrimHeapWhenCalm(const TrimHeapWhenCalm&) = delete;
  ~TrimHeapWhenCalm() { Count(-1); }

 private:
  void Count(int change);

  const Runtime& runtime_;
};

}  // namespace weft

#endif  // WEFT_CORO_TRIM_H_
