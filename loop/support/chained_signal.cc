#include "weft/loop/support/chained_signal.h"

namespace weft::support {

void ChainedSignal::Acquire() {
  const std::lock_guard lock(mutex_);
  ++users_;
  struct sigaction current;
  sigaction(signal_, nullptr, &current);
  // A handler that was put on top of this one may forward to it. Going on top again would loop.
  if (installed_ && current.sa_handler != SIG_DFL && current.sa_handler != SIG_IGN) return;
  previous_ = current;
  struct sigaction action = {};
  action.sa_sigaction = handler_;
  action.sa_mask = current.sa_mask;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART | (current.sa_flags & SA_NODEFER);
  sigaction(signal_, &action, nullptr);
  installed_ = true;
}

void ChainedSignal::Release() {
  const std::lock_guard lock(mutex_);
  struct sigaction current;
  sigaction(signal_, nullptr, &current);
  if (--users_ > 0 || current.sa_sigaction != handler_) return;
  sigaction(signal_, &previous_, nullptr);
  installed_ = false;
}

bool ChainedSignal::Forward(siginfo_t* info, void* context) const {
  if (previous_.sa_handler == SIG_DFL || previous_.sa_handler == SIG_IGN) return false;
  if ((previous_.sa_flags & SA_RESETHAND) != 0) std::signal(signal_, SIG_DFL);
  if ((previous_.sa_flags & SA_SIGINFO) != 0) {
    previous_.sa_sigaction(signal_, info, context);
  } else {
    previous_.sa_handler(signal_);
  }
  return true;
}

}  // namespace weft::support
