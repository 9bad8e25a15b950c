// Runs blocking file calls on the pool, and words their errors.

#ifndef WEFT_CORO_INTERNAL_FILE_CALL_H_
#define WEFT_CORO_INTERNAL_FILE_CALL_H_

#include <stop_token>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/status.h"
#include "weft/threadpool/executor.h"
#include "weft/threadpool/file_system.h"

namespace weft::internal {

// `body` gives 0 or an errno.
absl::Status FileCall(std::string_view call, std::string_view path,
                      absl::FunctionRef<int(FileSystem&, const std::stop_token&)> body,
                      Lane lane = Lane::kFast);

// `body` gives a Result<T>.
template <typename T, typename Body>
absl::StatusOr<T> FileCallFor(std::string_view call, std::string_view path, Body body) {
  T value{};
  WEFT_RETURN_IF_ERROR(FileCall(call, path, [&](FileSystem& files, const std::stop_token& stop) {
    Result<T> result = body(files, stop);
    if (result.ok()) value = std::move(*result);
    return result.error();
  }));
  return value;
}

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_FILE_CALL_H_
