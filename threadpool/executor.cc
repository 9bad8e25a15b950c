#include "weft/threadpool/executor.h"

#include <thread>

namespace weft {

void Executor::Submit(Loop& loop, Work& work, Lane lane, Callback<const std::stop_token&> run,
                      Callback<int> done) {
  WEFT_REQUIRE(!work.pending(), "pool work cannot be submitted again before it completes");
  Job& job = work.job_;
  job.hold.emplace(loop);
  job.executor = this;
  job.loop = &loop;
  job.lane = lane;
  job.run = run;
  job.done = done;
  job.dispose = {};
  if (const int error = Enqueue(job); error != 0) Complete(job, error);
}

void Executor::Complete(Job& job, int error) {
  job.loop->Post(job.task, [&job, error] {
    job.hold.reset();
    job.done(error);
  });
}

void Work::Cancel() {
  if (!pending()) return;
  job_.loop->RequireOwnThread();
  if (job_.executor->Stop(job_, {}) == Executor::Fate::kRemoved)
    Executor::Complete(job_, ECANCELED);
}

void Work::Abandon(Callback<> dispose) {
  WEFT_REQUIRE(pending() && dispose, "only pending work can be abandoned");
  job_.hold.reset();
  const Executor::Fate fate = job_.executor->Stop(job_, dispose);
  if (fate == Executor::Fate::kContinues) return;
  // The worker is at most a few instructions from posting.
  while (fate == Executor::Fate::kCompleted && !job_.loop->Withdraw(job_.task)) {
    std::this_thread::yield();
  }
  dispose();
}

}  // namespace weft
