#include "weft/threadpool/file_operation.h"

#include <algorithm>
#include <cerrno>
#include <cstdint>

namespace weft {

namespace {

// Whether the loop's buffered calls have lately come one by one, in quick succession, as from a
// loop that writes rows. Those never reach the disk. The kernel wakes a thread for each, which
// takes five times as long as handing it to a pool thread that is spinning.
bool InQuickRun(const Loop& loop) {
  constexpr int64_t kMaxGapNanos = 25'000;
  constexpr int kMinLength = 16;
  static constinit thread_local struct {
    int64_t nanos;
    uint64_t turn;
    int length;
  } last{};
  const int64_t now = loop.Now().nanos();
  const bool quick = now - last.nanos < kMaxGapNanos && loop.turns() != last.turn;
  last = {now, loop.turns(), std::clamp(last.length + (quick ? 1 : -4), 0, 2 * kMinLength)};
  return last.length >= kMinLength;
}

}  // namespace

void FileOperation::Start(FileSystem& files, Lane lane, Callback<const std::stop_token&> run,
                          Callback<int> done) {
  lane_ = lane;
  run_ = run;
  done_ = done;
  cancelled_ = false;
  if (!files.Start(*this)) RunOn(pool_);
}

bool FileOperation::TryOnRing() {
  if (!transfer_ || !transfer_->SuitsRing() || !loop_.carries_files()) return false;
  if (transfer_->is_buffered() && InQuickRun(loop_)) return false;
  StepOnRing(*transfer_);
  return true;
}

void FileOperation::StepOnRing(FileTransfer& transfer) {
  loop_.Start(on_ring_, transfer.NextRequest(), [this, &transfer](IoResult step) {
    if (step.error() != ECANCELED) {
      transfer.Advance(step);
      return transfer.done() ? done_(0) : StepOnRing(transfer);
    }
    if (cancelled_ && !transfer.begun()) return done_(ECANCELED);
    // The kernel gave it back, as when it can start no thread. What has begun must be finished.
    if (transfer.begun()) lane_ = Lane::kCleanup;
    RunOn(pool_);
  });
}

void FileOperation::Cancel() {
  cancelled_ = true;
  work_.Cancel();
  if (on_ring_.pending() && transfer_ && !transfer_->begun()) loop_.Cancel(on_ring_);
}

}  // namespace weft
