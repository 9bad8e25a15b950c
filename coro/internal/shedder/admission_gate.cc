#include "weft/coro/internal/shedder/admission_gate.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "weft/coro/fiber.h"
#include "weft/coro/fiber_local.h"
#include "weft/coro/runtime.h"
#include "weft/coro/status.h"

namespace weft::internal {
namespace {

constexpr size_t kMaxKinds = 256;
// The work for one turn. In between, the loop reads new requests and refuses old ones.
constexpr int64_t kSliceNanos = 3'000'000;
constexpr int64_t kMaxCostNanos = 100'000'000;
// A longer wait is a backlog: the newest then go first, as their clients are the least likely to
// have given up.
constexpr absl::Duration kPrompt = absl::Milliseconds(20);
// Or the time that the work takes, if that is longer.
constexpr absl::Duration kBetweenChecks = absl::Milliseconds(250);
constexpr int kGrowthsInOverload = 2;
constexpr absl::Duration kOverloadLingers = absl::Milliseconds(500);
constexpr absl::Duration kLongestWait = absl::Seconds(2);
constexpr absl::Duration kTick = absl::Milliseconds(5);

constinit FiberLocal<std::shared_ptr<Meter>> meter_owner;

}  // namespace

const absl::Status& ShedStatus() {
  static const absl::NoDestructor<absl::Status> status(
      WithErrno(absl::ResourceExhaustedError("the server is overloaded"), EAGAIN));
  return *status;
}

AdmissionGate::Kind& AdmissionGate::Find(std::string_view name) {
  if (const auto found = kinds_.find(name); found != kinds_.end()) return found->second;
  return kinds_.try_emplace(std::string(kinds_.size() < kMaxKinds ? name : ""), cores_)
      .first->second;
}

absl::Status AdmissionGate::Run(std::string_view name, absl::FunctionRef<absl::Status()> work) {
  Kind& kind = Find(name);
  const Instant start = scheduler_.phase_start();
  if (IsHopeless(kind, start)) return ShedStatus();
  auto owned = std::make_shared<Meter>();
  Meter& meter = *owned;
  meter.id = ++started_ * kMaxLoops + scheduler_.index();
  meter.demand = kind.limit.demand();
  const auto binding = meter_owner.Bind(std::move(owned));

  const bool negligible = kind.cost_nanos >= 0 && kind.cost_nanos < kSliceNanos / 10 &&
                          kind.last_turn != scheduler_.loop().turns();
  int64_t reserved = 0;
  if (kind.queue.empty() && kind.limit.HasRoom(start) &&
      (booked_until_ < start.nanos() + kSliceNanos || negligible)) {
    reserved = Admit(kind, start);
  } else {
    WEFT_ASSIGN_OR_RETURN(reserved, Await(kind, Now()));
  }

  Fiber& self = CurrentFiber();
  const Instant admitted = scheduler_.phase_start();
  scheduler_.Charge();
  const absl::Cleanup finish = [&, outer = std::exchange(self.meter, &meter)] {
    scheduler_.Charge();
    self.meter = outer;
    meter.End();
    Finish(kind, reserved, meter, scheduler_.phase_start() - admitted);
  };
  return work();
}

// Refusals take the loop's time too, and one that has not waited is the cheapest.
bool AdmissionGate::IsHopeless(Kind& kind, Instant now) {
  if (kind.queue_size == 0) return false;
  const bool overloaded = now < kind.shedding_until;
  const absl::Duration ahead =
      absl::Nanoseconds(kind.cost_nanos * static_cast<int64_t>(kind.queue_size));
  if (ahead < (overloaded ? kPrompt / 2 : kLongestWait)) return false;
  if (overloaded) kind.shedding_until = now + kOverloadLingers;
  kind.size_at_check = 0;  // It would have grown.
  kind.any_came = true;
  return true;
}

absl::StatusOr<int64_t> AdmissionGate::Await(Kind& kind, Instant now) {
  Waiting waiting;
  waiting.since = now;
  kind.any_came = true;
  kind.queue.PushBack(waiting);
  if (kind.queue_size++ == 0) {
    kind.next_check = now + std::clamp(kind.latency, kBetweenChecks, kLongestWait);
    kind.size_at_check = kind.growths = 0;
    backlog_.PushBack(kind);
    ++waiting_kinds_;
    timer_.StartAt(scheduler_.loop(), now, [this] { Pump(); });
  }
  const absl::Status status = waiting.waiter.Wait();
  if (waiting.linked()) Remove(kind, waiting);
  WEFT_RETURN_IF_ERROR(status);
  if (!waiting.reserved) return ShedStatus();
  return *waiting.reserved;
}

int64_t AdmissionGate::Admit(Kind& kind, Instant now) {
  const int64_t cost = std::max<int64_t>(kind.cost_nanos, 0);
  booked_until_ = std::max(booked_until_, now.nanos()) + cost;
  kind.last_turn = scheduler_.loop().turns();
  kind.limit.Begin();
  return cost;
}

void AdmissionGate::Finish(Kind& kind, int64_t reserved, const Meter& meter, absl::Duration age) {
  // Of a long stream, only a second's worth competes with new work.
  const int64_t ran =
      std::min(meter.ran_nanos / std::max<int64_t>(absl::ToInt64Seconds(age), 1), kMaxCostNanos);
  kind.cost_nanos = kind.cost_nanos < 0 ? ran : kind.cost_nanos + (ran - kind.cost_nanos) / 8;
  if (!meter.stood_in_line) kind.latency += (age - kind.latency) / 8;
  // Time that has been spent already cannot lie in the future.
  booked_until_ = std::min(booked_until_ + ran - reserved, std::max(booked_until_, Now().nanos()));
  kind.limit.End(scheduler_.phase_start());
  if (!backlog_.empty())
    timer_.StartAt(scheduler_.loop(), scheduler_.phase_start(), [this] { Pump(); });
}

void AdmissionGate::Remove(Kind& kind, Waiting& waiting) {
  waiting.Unlink();
  if (--kind.queue_size > 0) return;
  kind.Unlink();
  if (--waiting_kinds_ == 0) timer_.Stop();
}

void AdmissionGate::AdmitNext(Kind& kind, Instant now) {
  const bool behind = now < kind.shedding_until || now > kind.queue.front()->since + kPrompt;
  Waiting& next = behind ? *kind.queue.back() : *kind.queue.front();
  Remove(kind, next);
  if (!next.waiter.Claim()) return;
  next.reserved = Admit(kind, now);
  next.waiter.Wake();
}

void AdmissionGate::Pump() {
  const Instant now = scheduler_.loop().Now();
  // Beside work that takes a whole turn, one of each kind a turn would be too few of a cheap one.
  int64_t dearest = 0;
  for (const Kind& kind : backlog_) dearest = std::max(dearest, kind.cost_nanos);
  for (auto each = backlog_.begin(); each != backlog_.end();) {
    Kind& kind = *each++;
    int64_t count =
        std::min<int64_t>(dearest / 4 / std::max<int64_t>(kind.cost_nanos, 1), kind.queue_size);
    for (; dearest > kSliceNanos && count > 0 && kind.limit.HasRoom(now); --count)
      AdmitNext(kind, now);
  }
  // Round robin, until the turn is booked or no kind has room.
  for (size_t full = 0; full < waiting_kinds_ && booked_until_ < now.nanos() + kSliceNanos;) {
    Kind& kind = *backlog_.PopFront();
    backlog_.PushBack(kind);
    full = kind.limit.HasRoom(now) ? 0 : full + 1;
    if (full == 0) AdmitNext(kind, now);
  }
  for (auto each = backlog_.begin(); each != backlog_.end();) Shed(*each++, now);
  if (backlog_.empty()) return;
  const Instant free_at = Instant::FromNanos(booked_until_ - kSliceNanos + 1);
  timer_.StartAt(scheduler_.loop(), free_at > now ? std::min(free_at, now + kTick) : now + kTick,
                 [this] { Pump(); });
}

void AdmissionGate::Shed(Kind& kind, Instant now) {
  if (now >= kind.next_check) {
    const bool grew = kind.queue_size >= std::exchange(kind.size_at_check, kind.queue_size);
    kind.growths = std::exchange(kind.any_came, false) && grew ? kind.growths + 1 : 0;
    kind.next_check = now + std::clamp(kind.latency, kBetweenChecks, kLongestWait);
  }
  const bool overloaded = kind.growths >= kGrowthsInOverload || now < kind.shedding_until;
  while (Waiting* oldest = kind.queue.front()) {
    if (now < oldest->since + (overloaded ? kPrompt : kLongestWait)) return;
    if (overloaded) kind.shedding_until = now + kOverloadLingers;
    Remove(kind, *oldest);
    if (oldest->waiter.Claim()) oldest->waiter.Wake();
  }
}

}  // namespace weft::internal
