// On a crowded loop, socket reads and small writes are ring operations, so one system call carries
// a whole turn's worth. Other requests are tried at once, and the ring only waits for their
// descriptor. (A ring accept would take one connection for each turn, and a ring write to a pipe
// raises SIGPIPE.)
//
// With only a few results in each turn the ring is dearer than epoll. So a calm loop moves its
// waits to an epoll set, and sleeps there whenever the ring is empty. Otherwise the ring watches
// that set.
//
// Reads, writes and syncs of files are always ring operations.
//
// Wake-ups, polls and three other kinds of wait always go to the epoll set:
//  - Waits for connections and messages. A ring request keeps its socket open, and the ring of a
//    process that has died lasts for some milliseconds more, so its ports would stay bound.
//  - Waits for an idle connection to become readable. To cancel a ring request the kernel searches
//    one of a few hundred lists, which is too slow among a million.
//  - Waits on a socket that is half-closed or has an error queue. The ring's always end on
//    POLLRDHUP and POLLERR, wanted or not, so they would spin.
//
// An entry's user data is its operation's address. That needs no generation: the kernel takes
// entries in order, so a cancel always comes before the next operation at the same address.

#include "weft/loop/internal/uring_backend.h"

#include <liburing.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "absl/base/config.h"
#include "weft/loop/internal/crowding.h"
#include "weft/loop/internal/epoll_waits.h"
#include "weft/loop/support/origin.h"

namespace weft::internal {
namespace {

// User data that is not an operation.
constexpr uint64_t kEpollEntry = 0;
constexpr uint64_t kCancelEntry = 1;
// A cancel that may miss: of a file call that has begun, or of a wait that is only to be moved.
constexpr uint64_t kLooseCancelEntry = 2;

// An operation's scratch number: what it waits for, and whether it still needs an entry for that.
constexpr int kTransfer = 0;   // The kernel's read or write.
constexpr int kReadiness = 1;  // Its descriptor, in the ring.
constexpr int kEpoll = 2;      // Its descriptor, in the epoll set.
constexpr int kUnsubmitted = 4;

// liburing maps and unmaps with raw system calls. This tells TSan what the kernel ensures: that a
// ring comes after an earlier one at the same address.
constinit std::atomic<unsigned> ring_changes = 0;

void PrepareFileEntry(io_uring_sqe& entry, const IoRequest& request) {
  using enum IoRequest::Kind;
  if (request.kind == kSyncFile || request.kind == kSyncFileData) {
    return io_uring_prep_fsync(&entry, request.fd,
                               request.kind == kSyncFile ? 0 : IORING_FSYNC_DATASYNC);
  }
  const std::span pieces(static_cast<const iovec*>(request.data),
                         std::min<size_t>(request.size, IOV_MAX));
  const bool reads = request.kind == kReadFile;
  const auto offset = static_cast<uint64_t>(*static_cast<const int64_t*>(request.detail));
  if (pieces.size() == 1 && pieces[0].iov_len <= INT_MAX) {
    io_uring_prep_rw(reads ? IORING_OP_READ : IORING_OP_WRITE, &entry, request.fd,
                     pieces[0].iov_base, pieces[0].iov_len, offset);
  } else {
    io_uring_prep_rw(reads ? IORING_OP_READV : IORING_OP_WRITEV, &entry, request.fd, pieces.data(),
                     pieces.size(), offset);
  }
  if (request.on_thread) entry.flags |= IOSQE_ASYNC;
}

class UringBackend final : public EpollWaits {
 public:
  ~UringBackend() override {
    if (!open_) return;
    // A child has no mappings of the ring, and may have put others in their place.
    if (origin_.forked()) {
      close(ring_.ring_fd);
      return;
    }
    ring_changes.fetch_add(1, std::memory_order_release);
    io_uring_queue_exit(&ring_);
  }

  int Init(unsigned entries) {
    if (const int error = InitSet(); error != 0) return error;
    entries = std::clamp(entries, 2U, 4096U);
    int result = 0;
    // Rings count against the locked-memory limit, which all of a user's processes share.
    do {
      io_uring_params parameters{};
      parameters.flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN |
                         IORING_SETUP_TASKRUN_FLAG | IORING_SETUP_SUBMIT_ALL | IORING_SETUP_CQSIZE;
      parameters.cq_entries = entries * 8;
      result = io_uring_queue_init_params(entries, &ring_, &parameters);
    } while (result == -ENOMEM && (entries /= 2) >= 8);
    if (result < 0) return -result;
    ring_changes.fetch_add(1, std::memory_order_acquire);
    open_ = true;
    io_uring_ring_dontfork(&ring_);
    // Kernel threads for file calls that block. The default of four for each core is few for a
    // disk.
    std::array<unsigned, 2> workers = {kMaxFileThreads, 0};
    io_uring_register_iowq_max_workers(&ring_, workers.data());
#ifdef IORING_ENTER_NO_IOWAIT            // From liburing 2.10.
    io_uring_set_iowait(&ring_, false);  // Or an idle loop counts as waiting for a disk.
#endif

    // A sandbox may allow setting up a ring but not entering it.
    Wake();
    WatchEpoll();
    result = io_uring_submit_and_get_events(&ring_);
    if (result < 0) return -result;
    io_uring_cqe* completion = nullptr;
    if (io_uring_peek_cqe(&ring_, &completion) != 0) return ENOSYS;
    if (completion->res < 0) return -completion->res;
#ifdef ABSL_HAVE_THREAD_SANITIZER
    // TSan holds back signal handlers until a call that it knows, and it does not know the ring's.
    if (const int error = MoveOutside(); error != 0) return error;
#endif
    // What is left of that trial would end the first sleep at once.
    Clear(wake_fd());
    Wait(Instant::Past());
    return 0;
  }

  std::string_view name() const override { return "io_uring"; }
  bool carries_files() const override { return true; }

  IoResult Start(Operation& operation) override {
    const IoRequest& request = RequestOf(operation);
    if (request.kind == IoRequest::Kind::kPoll) return StartPoll(operation);
    if ((!request.on_file() && !crowding_.crowded()) || WaitsOnAnAddress(request) ||
        request.kind == IoRequest::Kind::kReadable)
      return MoveToEpoll(operation);
    if (request.on_file() || (request.reads() ? IsSocketTransfer(request) : WritesLater(request))) {
      // More has usually come, and is best read just before it is used.
      if (request.kind == IoRequest::Kind::kRead && ReadsInBulk(*request.descriptor)) {
        if (const IoResult result = Attempt(request); result.error() != kPending) return result;
      }
      LeaveEpoll(request);
      Queue(operation, kTransfer);
      return Errno{kPending};
    }
    const IoResult result = AttemptFirst(request);
    if (result.error() == kPending) Queue(operation, kReadiness);
    return result;
  }

  void Cancel(Operation& operation) override {
    if (RequestOf(operation).kind == IoRequest::Kind::kPoll || ScratchOf(operation) == kEpoll)
      return CancelWait(operation);
    Unlink(operation);
    if ((ScratchOf(operation) & kUnsubmitted) == 0) return SubmitWhenPossible(operation);
    --in_ring_;
    Finish(operation, Errno{ECANCELED});
  }

  void Wait(Instant deadline) override {
    // A loop that keeps awake with no I/O asks the ring, which answers without a system call.
    const bool in_set =
        RingIsUnused() && (deadline != Instant::Past() || empty_waits_ < kMaxEmptyWaits);
    const size_t count = !in_set ? WaitInRing(deadline)
                         : deadline == Instant::Past() && waiting() == 0
                             ? 0
                             : WaitInSet(deadline, true);
    empty_waits_ = count > 0 ? 0 : empty_waits_ + 1;
    crowding_.Note(count, in_ring_);
    if (!crowding_.crowded()) MoveSomeWaitsOut();
  }

  // No operation starts meanwhile, so only rounds that complete nothing need a limit.
  void FinishAllReady() override {
    if (RingIsUnused()) {
      if (waiting() > 0) TakeAllEvents();
      return;
    }
    CatchUp();
    Enter();
    Reap();
    for (int fruitless = 0; fruitless < kMaxRounds && KernelHasMore();) {
      io_uring_get_events(&ring_);
      if (Reap() == 0) ++fruitless;
    }
    behind_ = false;
  }

  Result<int> PrepareForeignWait() override {
    if (!outside_) {
      if (const int error = MoveOutside(); error != 0) return Errno{error};
    }
    ArmCompletionEventfd();
    Clear(wake_fd());
    return outside_->set.fd();
  }

 private:
  static constexpr unsigned kMaxFileThreads = 32;
  static constexpr int kMaxRounds = 64;
  static constexpr int kRoundsOfSmallBatch = 2;
  static constexpr int kMaxMovedInTurn = 256;
  static constexpr size_t kMaxEmptyWaits = 16;

  // For sleeping somewhere other than in the ring. Most kernels do not wake those who poll the ring
  // itself for work that it has deferred, but they all signal a registered eventfd.
  struct Outside {
    UniqueFd completions{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    EpollSet set;
  };

  static bool WaitsOnAnAddress(const IoRequest& request) {
    using enum IoRequest::Kind;
    return request.kind == kAccept || request.kind == kReceive || request.kind == kReceiveBatch ||
           (request.kind == kRead && request.descriptor->binding() != Descriptor::Binding::kNone);
  }

  static void Clear(int counter) {
    eventfd_t ignored = 0;
    eventfd_read(counter, &ignored);
  }

  int MoveOutside() {
    auto outside = std::make_unique<Outside>();
    if (!outside->completions || outside->set.fd() < 0) return errno;
    int error = outside->set.Add(outside->completions.get(), EPOLLIN, 0);
    if (error == 0) error = outside->set.Add(wake_fd(), EPOLLIN, 0);
    if (error == 0) error = -io_uring_register_eventfd(&ring_, outside->completions.get());
    if (error != 0) return error;
    outside_ = std::move(outside);
    // Wake-ups must not come through the ring: the kernel defers signalling the registered eventfd
    // when the completion was caused by another eventfd.
    epoll().Remove(wake_fd());
    return 0;
  }

  // Submits, and leaves that eventfd readable only if there is work. Returns what Enter does.
  int ArmCompletionEventfd() {
    const bool caught_up = CatchUp();
    const int result = Enter();
    Clear(outside_->completions.get());
    if (!caught_up || result < 0 || io_uring_cq_ready(&ring_) > 0 || KernelHasMore())
      eventfd_write(outside_->completions.get(), 1);
    return result;
  }

  size_t WaitInRing(Instant deadline) {
    const bool may_sleep = CatchUp() && deadline != Instant::Past();
    // Whatever the call returns, the completion queue tells what happened.
    const int result = may_sleep ? Sleep(deadline) : Enter();
    WEFT_REQUIRE(result != -EBADR, "the kernel had no memory for a completion, and dropped it");
    WEFT_REQUIRE(result >= 0 || result == -EINTR || result == -ETIME || result == -EAGAIN ||
                     result == -EBUSY || result == -ENOMEM,
                 "io_uring failed: its descriptor was closed");
    size_t count = Reap();
    // One entry runs only part of the kernel's deferred work.
    for (int round = 0; round < kMaxRounds && KernelHasMore(); ++round) {
      if (round == kRoundsOfSmallBatch && may_sleep) {
        EndSmallBatch(deadline);
        break;
      }
      io_uring_get_events(&ring_);
      count += Reap();
    }
    NoteBatch(count);
    behind_ = KernelHasMore();
    return count;
  }

  // Makes the SQEs that the ring had no room for earlier. Returns whether none is left.
  bool CatchUp() {
    if (std::exchange(cancel_missed_, false)) backlog_.Splice(cancelling_);
    const bool armed = WatchEpoll();
    List<Operation> waiting(std::move(backlog_));
    while (backlog_.empty() && !waiting.empty()) SubmitWhenPossible(*waiting.PopFront());
    backlog_.Splice(waiting);
    return armed && backlog_.empty();
  }

  bool KernelHasMore() const {
    const unsigned flags = __atomic_load_n(ring_.sq.kflags, __ATOMIC_RELAXED);
    return (flags & (IORING_SQ_TASKRUN | IORING_SQ_CQ_OVERFLOW)) != 0;
  }

  int Enter() { return io_uring_sq_ready(&ring_) > 0 ? io_uring_submit_and_get_events(&ring_) : 0; }

  int Sleep(Instant deadline) {
    __kernel_timespec timeout{};
    if (deadline != Instant::Never()) {
      const int64_t nanos = deadline.nanos() - Now().nanos();
      if (nanos <= 0) return Enter();
      timeout = {.tv_sec = nanos / 1'000'000'000, .tv_nsec = nanos % 1'000'000'000};
    }
    if (outside_) {
      const int result = ArmCompletionEventfd();
      pollfd set{.fd = outside_->set.fd(), .events = POLLIN};
      const timespec limit{.tv_sec = timeout.tv_sec, .tv_nsec = timeout.tv_nsec};
      ppoll(&set, 1, deadline == Instant::Never() ? nullptr : &limit, nullptr);
      Clear(wake_fd());
      return result;
    }
    io_uring_cqe* first = nullptr;
    return io_uring_submit_and_wait_timeout(
        &ring_, &first, 1, deadline == Instant::Never() ? nullptr : &timeout, nullptr);
  }

  // Null only if the queue is full and the kernel is short of memory.
  io_uring_sqe* NextEntry() {
    if (io_uring_sqe* entry = io_uring_get_sqe(&ring_)) return entry;
    io_uring_submit(&ring_);
    return io_uring_get_sqe(&ring_);
  }

  // Linux 6.1 can end a multishot poll without saying so, so this one is armed again each time.
  bool WatchEpoll() {
    if (watching_epoll_) return true;
    io_uring_sqe* const entry = NextEntry();
    if (entry == nullptr) return false;
    io_uring_prep_poll_add(entry, epoll().fd(), POLLIN);
    io_uring_sqe_set_data64(entry, kEpollEntry);
    return watching_epoll_ = true;
  }

  void Queue(Operation& operation, int stage) {
    ++in_ring_;
    // Now, so that moving to the epoll set later needs no memory.
    if (!RequestOf(operation).on_file()) MakeSlot(RequestOf(operation).fd);
    ScratchOf(operation) = stage | kUnsubmitted;
    SubmitWhenPossible(operation);
  }

  void SubmitWhenPossible(Operation& operation) {
    if (!Submit(operation)) backlog_.PushBack(operation);
  }

  // Makes the entry for the operation's stage, or for its cancellation if it is cancelled.
  bool Submit(Operation& operation) {
    io_uring_sqe* entry = NextEntry();
    if (entry == nullptr) return false;
    const IoRequest& request = RequestOf(operation);
    if (IsCancelled(operation)) {
      io_uring_prep_cancel(entry, &operation, 0);
      io_uring_sqe_set_data64(entry, request.on_file() ? kLooseCancelEntry : kCancelEntry);
      if (!request.on_file()) cancelling_.PushBack(operation);
      return true;
    }
    const size_t size = std::min<size_t>(request.size, INT_MAX);
    ScratchOf(operation) &= ~kUnsubmitted;
    if (ScratchOf(operation) == kReadiness) {
      io_uring_prep_poll_add(entry, request.fd, request.reads() ? POLLIN : POLLOUT);
    } else if (request.on_file()) {
      PrepareFileEntry(*entry, request);
    } else if (request.reads()) {
      io_uring_prep_recv(entry, request.fd, request.data, size, 0);
      // On a quiet loop the bytes have rarely come yet. On one that is behind, a quick client must
      // not pass those that are waiting.
      if (!busy() || behind_) entry->ioprio |= IORING_RECVSEND_POLL_FIRST;
    } else {
      io_uring_prep_send(entry, request.fd, request.data, size, MSG_NOSIGNAL | MSG_DONTWAIT);
    }
    io_uring_sqe_set_data(entry, &operation);
    if (!request.on_file()) movable_.PushFront(operation);
    return true;
  }

  // Returns the number of results.
  size_t Reap() {
    unsigned head = 0;
    unsigned count = 0;
    size_t results = 0;
    io_uring_cqe* completion = nullptr;
    io_uring_for_each_cqe(&ring_, head, completion) {
      ++count;
      const uint64_t data = completion->user_data;
      if (data > kLooseCancelEntry) {
        results += completion->res != -ECANCELED ? 1 : 0;
        OnCompletion(*static_cast<Operation*>(io_uring_cqe_get_data(completion)), completion->res);
      } else if (data == kCancelEntry) {
        cancel_missed_ = cancel_missed_ || completion->res < 0;
      } else if (data == kEpollEntry) {
        watching_epoll_ = false;
        results += TakeAllEvents();
      }
    }
    io_uring_cq_advance(&ring_, count);
    return results;
  }

  void OnCompletion(Operation& operation, int value) {
    Unlink(operation);  // From one of the three lists.
    --in_ring_;
    if (value == -ECANCELED && !IsCancelled(operation) && !RequestOf(operation).on_file())
      return GoOnInEpoll(operation);
    const bool transfer = ScratchOf(operation) == kTransfer;
    if (value != -EAGAIN && value != -EINTR && (transfer || value < 0)) {
      return Finish(operation, value < 0 ? IoResult(Errno{-value}) : IoResult(value));
    }
    if (IsCancelled(operation) || RequestOf(operation).on_file())
      return Finish(operation, Errno{ECANCELED});
    if (value < 0) return Queue(operation, kReadiness);
    const IoResult result = Attempt(RequestOf(operation));
    if (result.error() != kPending) return Finish(operation, result);
    if ((value & (POLLRDHUP | POLLHUP | POLLERR)) == 0) return Queue(operation, kReadiness);
    GoOnInEpoll(operation);
  }

  void GoOnInEpoll(Operation& operation) {
    if (const IoResult result = MoveToEpoll(operation); result.error() != kPending)
      Finish(operation, result);
  }

  bool RingIsUnused() const { return in_ring_ == 0 && !crowding_.crowded() && !outside_; }

  // Each wait that this cancels goes on in the epoll set. The kernel finds the newest soonest.
  void MoveSomeWaitsOut() {
    for (int moved = 0; moved < kMaxMovedInTurn && !movable_.empty(); ++moved) {
      io_uring_sqe* const entry = NextEntry();
      if (entry == nullptr) return;
      io_uring_prep_cancel(entry, movable_.PopFront(), 0);
      io_uring_sqe_set_data64(entry, kLooseCancelEntry);
    }
  }

  // A connection that is busy again would otherwise raise an event there for each message.
  void LeaveEpoll(const IoRequest& request) {
    if (!request.reads()) return;

    std::shared_ptr<Registry>& registry = RegistryOf(*request.descriptor);
    if (registry != nullptr && !HasWriter(request.fd)) [[unlikely]]
      std::exchange(registry, nullptr)->Remove(request.fd);
  }

  IoResult MoveToEpoll(Operation& operation) {
    ScratchOf(operation) = kEpoll;
    return TryOrWait(operation);
  }

  const support::Origin origin_;
  io_uring ring_{};
  bool open_ = false;
  bool behind_ = false;  // The last Wait left results in the kernel.
  std::unique_ptr<Outside> outside_;
  bool watching_epoll_ = false;
  Crowding crowding_;
  size_t empty_waits_ = 0;   // In a row.
  size_t in_ring_ = 0;       // Operations, with those in `backlog_`.
  List<Operation> movable_;  // Submitted, not cancelled, and not on files. Newest first.
  List<Operation> backlog_;  // Each needs an entry, for itself or for its cancellation.
  // A cancel misses a request that the kernel is about to retry, as after an urgent byte. Its
  // result does not say whose it was, so after a miss all that have not ended are cancelled again.
  List<Operation> cancelling_;
  bool cancel_missed_ = false;
};

}  // namespace

Result<std::unique_ptr<Backend>> CreateUringBackend(unsigned entries) {
  auto backend = std::make_unique<UringBackend>();
  if (const int error = backend->Init(entries); error != 0) return Errno{error};
  return std::unique_ptr<Backend>(std::move(backend));
}

}  // namespace weft::internal
