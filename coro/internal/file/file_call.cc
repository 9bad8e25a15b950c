#include "weft/coro/internal/file/file_call.h"

#include <exception>

#include "weft/coro/fiber.h"
#include "weft/coro/internal/offload/await.h"
#include "weft/coro/runtime.h"

namespace weft::internal {

FileCall::FileCall(std::string_view call, std::string_view path, FileSystem* files)
    : call_(call),
      path_(path),
      request_(CurrentLoop(), Runtime::Current().pool(),
               files != nullptr ? *files : Runtime::Current().pool().files()) {}

absl::Status FileCall::Run(Start start) {
  WEFT_RETURN_IF_ERROR(ErrnoStatus(weft::ErrnoOf(BeginWait()), call_, path_));
  return Await(start).status();
}

absl::StatusOr<size_t> FileCall::Await(Start start) {
  const IoResult size =
      internal::Await<IoResult>("file", request_, 0, [&](auto done) { start(request_, done); });
  if (size.ok()) return *size;
  if (request_.exception()) std::rethrow_exception(request_.exception());
  return request_.refused() ? OverloadedStatus(call_, path_)
                            : RequestStatus(size.error(), call_, path_);
}

}  // namespace weft::internal
