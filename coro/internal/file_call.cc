#include "weft/coro/internal/file_call.h"

#include "absl/strings/str_cat.h"
#include "weft/coro/internal/await.h"
#include "weft/coro/offload.h"
#include "weft/coro/runtime.h"

namespace weft::internal {

absl::Status FileCall(std::string_view call, std::string_view path,
                      absl::FunctionRef<int(FileSystem&, const std::stop_token&)> body, Lane lane) {
  FileSystem& files = Runtime::Current().pool().files();
  const absl::StatusOr<int> error =
      Offload([&](const std::stop_token& stop) { return body(files, stop); }, lane);
  if (error.ok()) return ErrnoStatus(WithReason(*error), call, path);
  const absl::Status& status = error.status();
  return WithErrno(
      {status.code(), absl::StrCat(call, " ", EscapeForLog(path), ": ", status.message())},
      weft::ErrnoOf(status));
}

}  // namespace weft::internal
