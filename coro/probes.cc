#include "weft/coro/probes.h"

#include "weft/coro/status.h"

namespace weft {

constinit thread_local ProbeListener* ProbeListener::current = nullptr;

absl::Status InjectedFailure(std::string_view name) {
  if (!FaultPoint(name)) return absl::OkStatus();
  absl::Status failure =
      FromDependency(absl::UnavailableError(absl::StrCat("the injected failure \"", name, "\"")));
  ProbeListener::current->OnInjectedFailure(failure);
  return failure;
}

}  // namespace weft
