// Blocks signals on this thread for a scope. Threads started meanwhile inherit the mask.

#ifndef WEFT_LOOP_INTERNAL_BLOCK_SIGNALS_H_
#define WEFT_LOOP_INTERNAL_BLOCK_SIGNALS_H_

#include <csignal>
#include <initializer_list>

namespace weft::internal {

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

}  // namespace weft::internal

#endif  // WEFT_LOOP_INTERNAL_BLOCK_SIGNALS_H_
