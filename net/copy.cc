#include "weft/net/copy.h"

#include <utility>

#include "weft/coro/cancel.h"
#include "weft/coro/event.h"
#include "weft/coro/fiber.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"
#include "weft/loop/timer.h"
#include "weft/net/input_buffer.h"

namespace weft::net {
namespace {

// The buffer grows for a connection that proves to carry bulk.
constexpr uint32_t kLargestCopyBuffer = 128 << 10;
constexpr absl::Duration kLastReply = absl::Seconds(10);

struct Way {
  absl::Status Run() {
    WEFT_RETURN_IF_ERROR(Copy());
    ended.Set();
    // The other way may be stuck on a peer that is itself stuck, writing to this one.
    for (Instant seen = Instant::Never(); !write_error.ok() && seen != last_progress;) {
      seen = last_progress;
      const Timeout timeout(seen + kLastReply);
      const absl::Status status = opposite->ended.Wait();
      if (status.ok() || !timeout.expired()) return status;
    }
    return write_error;
  }

  absl::Status Copy() {
    InputBuffer buffer(kLargestCopyBuffer);
    for (;;) {
      WEFT_ASSIGN_OR_RETURN(const size_t size, buffer.Fill(from));
      while (!buffer.bytes().empty()) {
        last_progress = Now();
        const absl::StatusOr<size_t> written = to.WriteSome(buffer.bytes());
        if (!written.ok()) return Stop(written.status());
        buffer.Consume(*written);
        count += *written;
      }
      last_progress = Now();
      // After a failed write has taken a reset's error, a read finds only the end.
      if (size == 0)
        return opposite->write_error.ok() ? Stop(to.CloseWrite()) : opposite->write_error;
    }
  }

  // A peer that has stopped reading may have sent a last reply, which the other way still carries.
  absl::Status Stop(const absl::Status& status) {
    write_error = status;
    last_progress = Now();
    return absl::OkStatus();
  }

  Stream& from;
  Stream& to;
  uint64_t& count;
  Instant& last_progress;
  absl::Status write_error;
  Way* opposite = nullptr;
  Event ended;
};

// Cancels a scope once `last_progress` is `limit` old. It needs no fiber.
class IdleWatch {
 public:
  IdleWatch(const Instant& last_progress, absl::Duration limit)
      : last_progress_(last_progress), limit_(limit) {}

  void Start(Scope& scope) {
    scope_ = &scope;
    if (limit_ != absl::InfiniteDuration()) Look();
  }
  bool struck() const { return looks_ > 2; }

 private:
  // On a late loop, fibers that have input have yet to run. So the second look, a turn later,
  // decides.
  void Look() {
    looks_ = std::exchange(seen_, last_progress_) == last_progress_ ? looks_ + 1 : 1;
    if (struck()) return scope_->Cancel();
    timer_.StartAt(loop_, seen_ + limit_, [this] { Look(); });
  }

  const Instant& last_progress_;
  const absl::Duration limit_;
  Loop& loop_ = CurrentLoop();
  Scope* scope_ = nullptr;
  Instant seen_ = Instant::Never();
  int looks_ = 0;
  Timer timer_;
};

}  // namespace

absl::Status CopyBothWays(Stream& a, Stream& b, absl::Duration idle_timeout, CopyCounts* counts) {
  CopyCounts unwanted;
  if (counts == nullptr) counts = &unwanted;
  Instant last_progress = Now();
  Way forth{a, b, counts->a_to_b, last_progress};
  Way back{b, a, counts->b_to_a, last_progress};
  forth.opposite = &back;
  back.opposite = &forth;

  absl::Status status;
  {
    IdleWatch watch(last_progress, idle_timeout);
    int ended = 0;
    auto run = [&](Way& way) {
      WEFT_RETURN_IF_ERROR(way.Run());
      return ++ended, absl::OkStatus();
    };
    status = WithScope([&](Scope& scope) {
      watch.Start(scope);
      WEFT_RETURN_IF_ERROR(scope.Spawn({.name = "copy"}, [&] { return run(back); }));
      return run(forth);
    });
    if (ended < 2)
      status.Update(FromDependency(
          absl::DeadlineExceededError("copy: the connection was idle for too long")));
  }
  status.Update(forth.write_error);
  status.Update(back.write_error);
  if (!status.ok()) {
    a.Abort();
    b.Abort();
  }
  return status;
}

}  // namespace weft::net
