// One loop's part of a LoadShedder: a queue for each kind of work, and the rules for leaving it.
//
// Threads: the loop's, while any work is in it.

#ifndef WEFT_CORO_INTERNAL_SHEDDER_ADMISSION_GATE_H_
#define WEFT_CORO_INTERNAL_SHEDDER_ADMISSION_GATE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/coro/internal/scheduler/scheduler.h"
#include "weft/coro/internal/shedder/concurrency_limit.h"
#include "weft/coro/runtime.h"
#include "weft/coro/waiter.h"
#include "weft/loop/instant.h"
#include "weft/loop/timer.h"
#include "weft/queue/list.h"
#include "weft/threadpool/cores.h"

namespace weft::internal {

const absl::Status& ShedStatus();

class AdmissionGate {
 public:
  absl::Status Run(std::string_view name, absl::FunctionRef<absl::Status()> work);

 private:
  struct Waiting : ListNode<> {
    Waiter waiter{"admission"};
    Instant since;
    std::optional<int64_t> reserved;  // Set if it was admitted.
  };

  struct Kind : ListNode<> {  // In `backlog_` while any of it waits.
    explicit Kind(int cores) : limit(cores) {}

    List<Waiting> queue;
    size_t queue_size = 0;
    int64_t cost_nanos = -1;  // Of the loop's time, on average. Negative until one has ended.
    uint64_t last_turn = 0;   // In which one was admitted.
    absl::Duration latency;   // From admission, on average, of those that met no line.
    ConcurrencyLimit limit;

    Instant next_check;
    size_t size_at_check = 0;
    bool any_came = false;  // Since the last check.
    int growths = 0;        // Checks in a row that found the queue no shorter.
    Instant shedding_until = Instant::Past();
  };

  Kind& Find(std::string_view name);
  static bool IsHopeless(Kind& kind, Instant now);
  // These two give the time that was reserved for the work.
  absl::StatusOr<int64_t> Await(Kind& kind, Instant now);
  int64_t Admit(Kind& kind, Instant now);
  void Finish(Kind& kind, int64_t reserved, const Meter& meter, absl::Duration age);
  void Remove(Kind& kind, Waiting& waiting);
  void AdmitNext(Kind& kind, Instant now);
  void Pump();
  void Shed(Kind& kind, Instant now);

  Scheduler& scheduler_ = CurrentFiber().scheduler;
  const int cores_ =
      static_cast<int>(std::max<size_t>(AvailableCores() / Runtime::Current().loop_count(), 1));
  std::map<std::string, Kind, std::less<>> kinds_;
  List<Kind> backlog_;
  size_t waiting_kinds_ = 0;
  uint64_t started_ = 0;
  int64_t booked_until_ = 0;  // When the loop should have done the work that was admitted.
  Timer timer_;
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_SHEDDER_ADMISSION_GATE_H_
