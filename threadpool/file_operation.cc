#include "weft/threadpool/file_operation.h"

#include <cerrno>

namespace weft {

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
