// The contract between a Loop and what carries out its I/O: epoll, io_uring or a simulation.
//
// The loop keeps timers, posts and callbacks, checks for misuse, and turns a close into
// cancellations. A back end only moves bytes, tells the time and sleeps. It must:
//
//  1. Finish every operation exactly once: by returning its result from Start, or by calling
//     Finish, in any call. From then on neither it nor the kernel touches that operation or
//     its buffers.
//  2. Report an operation that had any effect as a success, even if it was cancelled. Otherwise
//     finish a cancelled one with ECANCELED, without waiting for the descriptor or its peer.
//  3. Never report EAGAIN or EINTR, and never raise SIGPIPE.
//  4. Run no callbacks.
//  5. Keep nothing of an idle descriptor, except through its Registry: the descriptor may turn up
//     on another loop or be closed on another thread, and its number may be reused.
//  6. Make no system calls while Wait sleeps, and leave no operation waiting that could finish.
//
// A back end is only given operations on open descriptors, at most one for each direction.
//
// Threads: the loop's thread, except for Wake.

#ifndef WEFT_LOOP_BACKEND_H_
#define WEFT_LOOP_BACKEND_H_

#include <memory>
#include <string_view>

#include "weft/loop/descriptor.h"
#include "weft/loop/host.h"
#include "weft/loop/instant.h"
#include "weft/loop/operation.h"
#include "weft/loop/result.h"
#include "weft/queue/list.h"

namespace weft {

class Backend {
 public:
  // What Start returns for an operation that it will finish later.
  static constexpr int kPending = EAGAIN;

  virtual ~Backend() = default;

  virtual std::string_view name() const = 0;
  virtual Host& host() = 0;
  // Whether it takes requests on files. Cancelling one need only stop it if it has not begun.
  virtual bool carries_files() const { return false; }

  // Never goes back.
  virtual Instant Now() = 0;

  // Returns the operation's result if there is one already, or Errno{kPending}.
  virtual IoResult Start(Operation& operation) = 0;

  // Called at most once for each start, and only before the operation has finished. A poll is
  // finished by the time this returns.
  virtual void Cancel(Operation& operation) = 0;

  // Finishes what is ready. If nothing is, sleeps until something is, until Wake or until
  // `deadline`; it may return sooner. With Instant::Past() it never sleeps.
  virtual void Wait(Instant deadline) = 0;

  // Finishes everything that is ready, however much that is, and never sleeps. The loop calls it
  // before timers fire. A back end whose Wait can leave results behind must override it.
  virtual void FinishAllReady() { Wait(Instant::Past()); }

  // For a loop that is embedded in another, and called after each of its turns. Submits what is
  // queued, and gives a descriptor that is readable whenever Wait has something to do, or after a
  // later Wake. Wait(Instant::Past()) and this call together must clear that.
  virtual Result<int> PrepareForeignWait() { return Errno{ENOTSUP}; }

  // Ends the current Wait that sleeps, or else the next. Any thread or signal handler.
  virtual void Wake() = 0;

 protected:
  void Finish(Operation& operation, IoResult result) {
    operation.result_ = WithLoss(operation.request_, result);
    operation.finished_ = true;
    finished_.PushBack(operation);
  }

  // For a Wait that leaves results to the next, and has seen that no timer is due yet.
  void PutOffTimers() { puts_off_timers_ = true; }

  static const IoRequest& RequestOf(const Operation& operation) { return operation.request_; }
  static bool ReadsInBulk(const Descriptor& descriptor) {
    return descriptor.last_read_ == Descriptor::LastRead::kBulk;
  }
  static bool IsCancelled(const Operation& operation) { return operation.cancelled_; }
  // Until it finishes, an operation lends its back end one number and its list node.
  static int& ScratchOf(Operation& operation) { return operation.scratch_; }
  static void Unlink(Operation& operation) { operation.Unlink(); }
  static std::shared_ptr<Registry>& RegistryOf(Descriptor& descriptor) {
    return descriptor.registry_;
  }

 private:
  friend class Loop;

  static constexpr size_t kBulk = 16384;

  static IoResult WithLoss(const IoRequest& request, IoResult result) {
    using enum IoRequest::Kind;
    const int error = result.error();
    if (error == 0 && request.kind == kRead) {
      request.descriptor->last_read_ = *result == 0       ? Descriptor::LastRead::kEnd
                                       : *result >= kBulk ? Descriptor::LastRead::kBulk
                                                          : Descriptor::LastRead::kOther;
      if (*result == 0) return Errno{request.descriptor->lost_};
    }
    if (error != 0 && request.descriptor != nullptr && request.kind != kConnect &&
        request.kind != kAccept && EndsConnection(error, request.descriptor->kind())) {
      request.descriptor->lost_ = error;
    }
    return result;
  }

  static bool EndsConnection(int error, Descriptor::Kind kind) {
    switch (error) {
      case ECONNRESET:
        return true;
      case ECONNABORTED:
      case ETIMEDOUT:
      // When TCP gives up, it reports the last ICMP error, if there was one.
      case EACCES:
      case ECONNREFUSED:
      case EHOSTDOWN:
      case EHOSTUNREACH:
      case ENETUNREACH:
      case ENONET:
      case ENOPROTOOPT:
      case EPROTO:
        return kind == Descriptor::Kind::kTcp;
      default:
        return false;
    }
  }

  List<Operation> finished_;
  bool puts_off_timers_ = false;
};

}  // namespace weft

#endif  // WEFT_LOOP_BACKEND_H_
