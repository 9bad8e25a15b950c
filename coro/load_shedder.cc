#include "weft/coro/load_shedder.h"

#include "weft/coro/fiber.h"
#include "weft/coro/internal/shedder/admission_gate.h"
#include "weft/coro/runtime.h"
#include "weft/coro/status.h"

namespace weft {

LoadShedder::LoadShedder() : gates_(Runtime::Current().loop_count()) {}
LoadShedder::~LoadShedder() = default;

absl::Status LoadShedder::Run(std::string_view kind, absl::FunctionRef<absl::Status()> work) {
  std::unique_ptr<internal::AdmissionGate>& gate = gates_[CurrentLoopIndex()];
  if (gate == nullptr) gate = std::make_unique<internal::AdmissionGate>();
  return gate->Run(kind, work);
}

bool WasShed(const absl::Status& status) { return IsSameError(status, internal::ShedStatus()); }

}  // namespace weft
