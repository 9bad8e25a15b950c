// A runtime's loops: one on the calling thread, and the rest running on threads of their own.

#ifndef WEFT_CORO_INTERNAL_FIBER_LOOP_THREADS_H_
#define WEFT_CORO_INTERNAL_FIBER_LOOP_THREADS_H_

#include <cstddef>
#include <memory>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "weft/loop/loop.h"

namespace weft::internal {

class LoopThreads {
 public:
  ~LoopThreads() { StopOthers(); }

  absl::Status Start(size_t count, const LoopOptions& options);
  // Calls `function` on that loop's thread, and blocks until it has returned.
  void RunOn(size_t index, absl::FunctionRef<void()> function);
  // Ends and destroys all loops but the first.
  void StopOthers();

  absl::Span<Loop* const> loops() const { return loops_; }

 private:
  absl::Status StartThread(const LoopOptions& options);

  std::unique_ptr<Loop> first_;
  std::vector<Loop*> loops_;
  std::vector<std::thread> threads_;
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_FIBER_LOOP_THREADS_H_
