#include "weft/coro/lookup.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "weft/coro/fiber.h"
#include "weft/coro/internal/offload/await.h"
#include "weft/coro/runtime.h"
#include "weft/coro/status.h"
#include "weft/threadpool/lookup_request.h"

namespace weft {
namespace {

template <typename Start>
absl::Status Run(LookupRequest& request, std::string_view subject, Start start) {
  int error = ErrnoOf(CheckCancelled());
  if (error == 0) error = internal::Await("look-up", request, 0, start);
  auto worded = [&](absl::StatusCode code, std::string_view cause) {
    return WithErrno({code, absl::StrCat("look up ", EscapeForLog(subject), ": ", cause)}, error);
  };
  if (error == kNameNotFound) return worded(absl::StatusCode::kNotFound, "no such name");
  if (error == kNameServerFailed)
    return worded(absl::StatusCode::kUnavailable, "the name server failed");
  if (error == kOverloaded) return internal::OverloadedStatus("look up", subject);
  return internal::RequestStatus(error, "look up", subject);
}

}  // namespace

absl::StatusOr<std::vector<SocketAddress>> Lookup(std::string_view host, uint16_t port) {
  LookupRequest request(CurrentLoop(), Runtime::Current().pool());
  WEFT_RETURN_IF_ERROR(Run(request, host, [&](auto done) { request.Start(host, port, done); }));
  return std::move(request.addresses());
}

absl::StatusOr<std::string> ReverseLookup(const SocketAddress& address) {
  LookupRequest request(CurrentLoop(), Runtime::Current().pool());
  WEFT_RETURN_IF_ERROR(
      Run(request, address.host(), [&](auto done) { request.StartReverse(address, done); }));
  return std::move(request.name());
}

}  // namespace weft
