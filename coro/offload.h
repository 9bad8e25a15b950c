// Runs a blocking function on the runtime's thread pool, while the fiber waits.
//
//   WEFT_ASSIGN_OR_RETURN(Image image, weft::Offload([&] { return Decode(bytes); }));
//
// The function may take a std::stop_token, which is signalled when the fiber is cancelled. It
// returns void, absl::Status, absl::StatusOr<T> or a plain T, and the call returns the matching
// Status or StatusOr<T>. Its exception is rethrown in the fiber. A pool that refuses the work gives
// ResourceExhausted, with the errno kOverloaded.
//
// Threads: fibers only. The function runs on a plain thread, so it cannot make fiber calls.

#ifndef WEFT_CORO_OFFLOAD_H_
#define WEFT_CORO_OFFLOAD_H_

#include <exception>
#include <memory>
#include <optional>
#include <stop_token>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "weft/coro/internal/scheduler/meter.h"
#include "weft/coro/internal/scheduler/results.h"
#include "weft/coro/status.h"
#include "weft/threadpool/executor.h"

namespace weft {
namespace internal {

class OffloadJob {
 public:
  virtual ~OffloadJob() = default;

  // OK if the job ran. Given its `owner`, cancelling takes the job from it and abandons it.
  absl::Status Await(Lane lane, std::unique_ptr<OffloadJob>* owner = nullptr);

 private:
  virtual void Run(const std::stop_token& stop) noexcept = 0;

  void RunMetered(const std::stop_token& stop);

  Work work_;
  std::optional<Queueing> queueing_;  // Until a thread takes the job, or the job is destroyed.
};

template <typename F>
auto CallWithOptionalToken(F& function, const std::stop_token& stop) {
  if constexpr (std::is_invocable_v<F&, const std::stop_token&>) {
    return Call(function, stop);
  } else {
    return Call(function);
  }
}

// F is a reference if the function is borrowed.
template <typename F>
class OffloadCall final : public OffloadJob {
 public:
  using Result = decltype(CallWithOptionalToken(std::declval<F&>(), {}));

  explicit OffloadCall(F function) : function_(std::forward<F>(function)) {}

  Result Take() {
    if (!result_) std::rethrow_exception(exception_);
    return *std::move(result_);
  }

 private:
  void Run(const std::stop_token& stop) noexcept override {
    try {
      result_.emplace(CallWithOptionalToken(function_, stop));
    } catch (...) {
      exception_ = std::current_exception();
    }
  }

  F function_;
  std::optional<Result> result_;
  std::exception_ptr exception_;
};

}  // namespace internal

// For a function that borrows the caller's memory. Cancelling stops it only if it has not begun.
// Once it has, the call waits for it and returns its result. It allocates nothing.
template <typename F>
internal::OffloadCall<F&>::Result Offload(F&& function, Lane lane = Lane::kFast) {
  internal::OffloadCall<F&> call(function);
  WEFT_RETURN_IF_ERROR(call.Await(lane));
  return call.Take();
}

// For a function that owns all that it uses, and may hang. Cancelling returns at once. If the
// function is running then, it runs on, holds up neither the Runtime's end nor exit, and is
// destroyed with its result on the pool's thread.
template <typename F>
internal::OffloadCall<F>::Result OffloadOwned(F function, Lane lane = Lane::kSlow) {
  using Call = internal::OffloadCall<F>;
  std::unique_ptr<internal::OffloadJob> job = std::make_unique<Call>(std::move(function));
  WEFT_RETURN_IF_ERROR(job->Await(lane, &job));
  return static_cast<Call&>(*job).Take();
}

}  // namespace weft

#endif  // WEFT_CORO_OFFLOAD_H_
