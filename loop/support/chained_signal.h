// A signal handler that is installed while anyone needs it, in front of the program's own.

#ifndef WEFT_LOOP_SUPPORT_CHAINED_SIGNAL_H_
#define WEFT_LOOP_SUPPORT_CHAINED_SIGNAL_H_

#include <csignal>
#include <cstddef>
#include <mutex>

namespace weft::support {

// A global, as dispositions belong to the process. Any thread.
class ChainedSignal {
 public:
  using Handler = void (*)(int, siginfo_t*, void*);

  constexpr ChainedSignal(int signal, Handler handler) noexcept
      : signal_(signal), handler_(handler) {}

  void Acquire();
  void Release();

  // From the handler: calls the one that was there before. Returns false if there was none.
  bool Forward(siginfo_t* info, void* context) const;

 private:
  const int signal_;
  const Handler handler_;
  std::mutex mutex_;
  size_t users_ = 0;
  bool installed_ = false;
  struct sigaction previous_ = {};
};

}  // namespace weft::support

#endif  // WEFT_LOOP_SUPPORT_CHAINED_SIGNAL_H_
