// The simulated back end.
//
// Several loops share a world by being given turns with RunNoWait. A loop that has the world to
// itself can also just be run: when it would sleep, it moves the clock on instead.
//
// Threads: the world's, except for Wake.

#ifndef WEFT_LOOP_SIM_SIM_BACKEND_H_
#define WEFT_LOOP_SIM_SIM_BACKEND_H_

#include <atomic>
#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>

#include "weft/loop/backend.h"
#include "weft/loop/sim/sim_host.h"

namespace weft::sim {

class SimBackend final : public Backend {
 public:
  explicit SimBackend(std::shared_ptr<SimHost> host) : host_(std::move(host)) {}

  std::string_view name() const override { return "sim"; }
  Host& host() override { return *host_; }
  Instant Now() override;
  IoResult Start(Operation& operation) override;
  void Cancel(Operation& operation) override { Complete(operation, Errno{ECANCELED}); }
  void Wait(Instant deadline) override;
  void Wake() override;

 private:
  void Complete(Operation& operation, IoResult result);

  const std::shared_ptr<SimHost> host_;
  size_t completions_ = 0;
  std::atomic<bool> woken_ = false;
};

}  // namespace weft::sim

#endif  // WEFT_LOOP_SIM_SIM_BACKEND_H_
