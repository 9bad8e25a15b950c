// Blocks signals on this thread for a scope. Threads started meanwhile inherit the mask.

#ifndef WEFT_LOOP_SUPPORT_BLOCK_SIGNALS_H_
#define WEFT_LOOP_SUPPORT_BLOCK_SIGNALS_H_

#include <csignal>
#include <ctime>
#include <initializer_list>

namespace weft::support {

class BlockSignals {
 public:
  // All but those that a fault raises, which would otherwise kill without running a handler.
  BlockSignals() {
    sigset_t set;
    sigfillset(&set);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) {
      sigdelset(&set, fault);
    }
    pthread_sigmask(SIG_BLOCK, &set, &previous_);
  }
  explicit BlockSignals(const sigset_t& set) { pthread_sigmask(SIG_BLOCK, &set, &previous_); }
  BlockSignals(const BlockSignals&) = delete;
  BlockSignals& operator=(const BlockSignals&) = delete;
  ~BlockSignals() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_;
};

// For a write that has no MSG_NOSIGNAL, as to a pipe.
class BlockSigpipe {
 public:
  // Takes the signal that the write may have raised, before it is unblocked.
  void Swallow() const {
    const timespec no_wait{};
    sigtimedwait(&set_, nullptr, &no_wait);
  }

 private:
  static sigset_t OnlySigpipe() {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGPIPE);
    return set;
  }

  const sigset_t set_ = OnlySigpipe();
  const BlockSignals blocked_{set_};
};

}  // namespace weft::support

#endif  // WEFT_LOOP_SUPPORT_BLOCK_SIGNALS_H_
