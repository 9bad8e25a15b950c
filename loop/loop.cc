#include "weft/loop/loop.h"

#include <algorithm>
#include <thread>
#include <tuple>
#include <utility>

#include "weft/loop/internal/embedding.h"
#include "weft/loop/timer.h"

namespace weft {

constinit thread_local Loop* Loop::current_ = nullptr;

struct Loop::OwnedTask : Task {
  absl::AnyInvocable<void() &&> function;
};

Loop::Loop(std::unique_ptr<Backend> backend) : backend_(std::move(backend)) {}

Loop::~Loop() {
  RequireOwnThread();
  WEFT_REQUIRE(!in_turn_, "a loop cannot be destroyed by its own callback");
  EndForeignWait();
  // Destroying a dropped function may post another.
  while (!inbox_.empty() || !posted_.empty()) {
    CollectPosts();
    Task* const task = posted_.PopFront();
    if (task->owned_by_loop_) delete static_cast<OwnedTask*>(task);
  }
  while (!deferred_.empty()) deferred_.PopFront();
  WEFT_REQUIRE(operations_.get() == 0 && holds_ == 0 && timers_.empty(),
               "a loop must outlive its operations, timers, watchers and pool jobs");
  if (origin_.forked()) return;
  while (wakes_done_.load(std::memory_order_acquire) != wakes_owed_) std::this_thread::yield();
}

void Loop::Run() {
  RequireOwnThread();
  while (!std::exchange(stopping_, false) && HasWork()) Turn(true);
}

bool Loop::RunOnce() {
  RequireOwnThread();
  Turn(HasWork());
  stopping_ = false;
  return HasWork();
}

bool Loop::RunNoWait() {
  RequireOwnThread();
  Turn(false);
  stopping_ = false;
  return HasWork();
}

void Loop::Stop() {
  RequireOwnThread();
  stopping_ = true;
}

LoopStats Loop::stats() const {
  return {.pending_operations = operations_.get(),
          .turns = turns_.get(),
          .operations = started_operations_.get(),
          .posts = posts_.get(),
          .timers = fired_timers_.get()};
}

bool Loop::HasReadyWork() const {
  return !backend_->finished_.empty() || !posted_.empty() || !deferred_.empty() || !inbox_.empty();
}

bool Loop::HasWork() const {
  return operations_.get() > 0 || holds_ > 0 || !timers_.empty() || HasReadyWork();
}

Instant Loop::NextDeadline() const {
  if (HasReadyWork()) return Instant::Past();
  return timers_.empty() ? Instant::Never()
                         : Instant::FromNanos(static_cast<int64_t>(timers_.NextDeadline()));
}

// The steps are those of docs/design.md.
void Loop::Turn(bool may_sleep) {
  WEFT_REQUIRE(!in_turn_, "a loop cannot be run from its own callback");
  origin_.RequireSameProcess();
  in_turn_ = true;
  if (embedding_) EndForeignWait();
  turns_.Add();
  Loop* const outer = std::exchange(current_, this);

  Wait(may_sleep);  // 1
  CollectTimers();
  RunCompletions();  // 2
  CollectPosts();    // 3
  RunTasks(posted_);
  RunTimers();          // 4
  RunTasks(deferred_);  // 5

  current_ = outer;
  in_turn_ = false;
  if (embedding_) BeginForeignWait();
}

Result<int> Loop::EmbeddingFd() {
  RequireOwnThread();
  if (embedding_) return embedding_->fd();
  const Result<int> backend_fd = backend_->PrepareForeignWait();
  if (!backend_fd.ok()) return backend_fd;
  auto embedding = std::make_unique<internal::Embedding>();
  if (const int error = embedding->Init(*backend_fd); error != 0) return Errno{error};
  embedding_ = std::move(embedding);
  if (!in_turn_) BeginForeignWait();
  return embedding_->fd();
}

void Loop::BeginForeignWait() {
  std::ignore = backend_->PrepareForeignWait();
  foreign_sleep_ = inbox_.TrySleep();
  foreign_wait_ = true;
  UpdateForeignWait(false);
}

void Loop::UpdateForeignWait(bool ready_now) {
  origin_.RequireSameProcess();
  const Instant deadline = ready_now ? Instant::Past() : NextDeadline();
  if (deadline > Now()) return embedding_->SetDeadline(deadline);
  foreign_wait_ = false;
  backend_->Wake();
}

void Loop::EndForeignWait() {
  foreign_wait_ = false;
  if (std::exchange(foreign_sleep_, false) && inbox_.EndSleep()) ++wakes_owed_;
}

void Loop::Wait(bool may_sleep) {
  const Instant deadline = may_sleep ? NextDeadline() : Instant::Past();
  if (deadline == Instant::Past()) return backend_->Wait(Instant::Past());
  if (std::exchange(post_came_, false) && SpinForPost(deadline)) return;
  if (!inbox_.TrySleep()) return backend_->Wait(Instant::Past());
  backend_->Wait(deadline);
  if (inbox_.EndSleep()) ++wakes_owed_;
}

// Posts tend to come in runs, as a pool's answers do. Returns whether the turn has work.
bool Loop::SpinForPost(Instant deadline) {
  if (!spinner_.Worthwhile() || &host() != &Host::Kernel()) return false;
  if (deadline != Instant::Never() && deadline < Now() + absl::FromChrono(spinner_.kLimit)) {
    return false;
  }
  backend_->Wait(Instant::Past());  // Queued I/O must not wait for the spin.
  return HasReadyWork() || spinner_.SpinUntil([this] { return !inbox_.empty(); });
}

void Loop::RunCompletions() {
  List<Operation> finished = std::move(backend_->finished_);
  while (Operation* operation = finished.PopFront()) {
    End(*operation);
    operation->done_(operation->result_);
  }
}

// The clock is read before the I/O is collected. So whatever came before a timer's deadline runs
// before that timer, wherever the thread is held up.
void Loop::CollectTimers() {
  if (std::exchange(backend_->puts_off_timers_, false) || timers_.empty()) return;
  timers_.CollectDue(Now().nanos());
  if (timers_.has_due()) backend_->FinishAllReady();
}

void Loop::RunTimers() {
  while (TimerNode* node = timers_.PopDue()) {
    fired_timers_.Add();
    static_cast<Timer*>(node)->Fire();
  }
}

void Loop::CollectPosts() {
  inbox_.Drain([this](Task& task) {
    posts_.Add();
    post_came_ = true;
    posted_.PushBack(task);
  });
}

void Loop::RunTasks(List<Task>& tasks) {
  List<Task> due = std::move(tasks);
  while (Task* task = due.PopFront()) task->run_();
}

void Loop::Start(Operation& operation, const IoRequest& request, Callback<IoResult> done) {
  const IoResult result = Begin(operation, request, done);
  if (result.error() != Backend::kPending) backend_->Finish(operation, result);
}

IoResult Loop::TryOrStart(Operation& operation, const IoRequest& request, Callback<IoResult> done) {
  const IoResult result = Begin(operation, request, done);
  if (result.error() == Backend::kPending) return result;
  End(operation);
  return Backend::WithLoss(operation.request_, result);
}

IoResult Loop::Begin(Operation& operation, const IoRequest& what, const Callback<IoResult>& done) {
  RequireOwnThread();
  origin_.RequireSameProcess();
  WEFT_REQUIRE(!operation.pending(), "an operation cannot be started again before it completes");
  operation.request_ = what;
  operation.done_ = done;
  operation.loop_ = this;
  operation.finished_ = operation.cancelled_ = false;
  operations_.Add();
  started_operations_.Add();
  NoteNewWork();

  IoRequest& request = operation.request_;
  if (request.kind >= IoRequest::Kind::kPoll)
    return request.on_file() && !carries_files() ? Errno{ENOTSUP} : backend_->Start(operation);

  Descriptor& descriptor = *request.descriptor;
  if (!descriptor.is_open() || descriptor.closer_ != nullptr) {
    request.descriptor = nullptr;  // It may be gone before this operation's callback runs.
    return Errno{EBADF};
  }
  for (const Operation* other : {descriptor.reader_, descriptor.writer_}) {
    WEFT_REQUIRE(other == nullptr || other->loop_ == this,
                 "a descriptor's pending operations must all be on one loop");
  }
  if (request.kind == IoRequest::Kind::kClose) return BeginClose(operation);

  Operation*& slot = request.reads() ? descriptor.reader_ : descriptor.writer_;
  WEFT_REQUIRE(slot == nullptr, "one reader and one writer may wait on a descriptor at a time");
  slot = &operation;
  request.fd = descriptor.fd();
  // A read of nothing would look like the end of the stream.
  if (request.kind == IoRequest::Kind::kRead && request.size == 0) return Errno{EINVAL};
  return backend_->Start(operation);
}

IoResult Loop::BeginClose(Operation& operation) {
  Descriptor& descriptor = *operation.request_.descriptor;
  const bool busy = descriptor.busy();
  descriptor.closer_ = &operation;
  if (!busy) return Errno{descriptor.Release()};
  if (descriptor.reader_ != nullptr) Cancel(*descriptor.reader_);
  if (descriptor.writer_ != nullptr) Cancel(*descriptor.writer_);
  return Errno{Backend::kPending};
}

void Loop::End(Operation& operation) {
  operation.loop_ = nullptr;
  operations_.Add(-1);
  Descriptor* const descriptor = operation.request_.descriptor;
  if (descriptor == nullptr) return;
  if (descriptor->closer_ == &operation) {
    descriptor->closer_ = nullptr;
    return;
  }
  (operation.request_.reads() ? descriptor->reader_ : descriptor->writer_) = nullptr;
  if (descriptor->closer_ && !descriptor->reader_ && !descriptor->writer_) {
    backend_->Finish(*descriptor->closer_, Errno{descriptor->Release()});
  }
}

void Loop::Cancel(Operation& operation) {
  RequireOwnThread();
  if (!operation.pending()) return;
  origin_.RequireSameProcess();
  WEFT_REQUIRE(operation.loop_ == this, "an operation is cancelled on the loop that started it");
  if (operation.finished_ || operation.request_.kind == IoRequest::Kind::kClose) return;
  if (!std::exchange(operation.cancelled_, true)) backend_->Cancel(operation);
  NoteNewWork();
}

void Loop::Retract(Operation& poll) {
  Cancel(poll);
  poll.Unlink();
  End(poll);
}

void Loop::Post(Task& task, Callback<> run) {
  origin_.RequireSameProcess();
  task.run_ = run;
  // The task may be freed from here on. So may the loop, unless this call owes it a wake-up.
  if (!inbox_.Push(task)) return;
  backend_->Wake();
  wakes_done_.fetch_add(1, std::memory_order_release);
}

void Loop::Post(absl::AnyInvocable<void() &&> run) {
  auto* task = new OwnedTask;
  task->owned_by_loop_ = true;
  task->function = std::move(run);
  Post(*task, [task] {
    std::move(task->function)();
    delete task;
  });
}

void Loop::Defer(Task& task, Callback<> run) {
  RequireOwnThread();
  task.run_ = run;
  deferred_.PushBack(task);
  NoteNewWork();
}

bool Loop::Withdraw(Task& task) {
  RequireOwnThread();
  CollectPosts();
  const bool queued = task.linked();
  task.Unlink();
  return queued;
}

}  // namespace weft
