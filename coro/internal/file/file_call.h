// Makes one of FileRequest's calls from a fiber, and turns its errno into a status that names the
// call and the path. What the call threw on the pool is rethrown.

#ifndef WEFT_CORO_INTERNAL_FILE_FILE_CALL_H_
#define WEFT_CORO_INTERNAL_FILE_FILE_CALL_H_

#include <cstddef>
#include <functional>
#include <string_view>
#include <type_traits>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/status.h"
#include "weft/threadpool/file_request.h"

namespace weft::internal {

class FileCall {
 public:
  using Start = absl::FunctionRef<void(FileRequest&, FileRequest::Done)>;

  // An error names `call` and `path`, which outlive this. By default the files are the pool's.
  FileCall(std::string_view call, std::string_view path, FileSystem* files = nullptr);

  // Starts the request, unless the fiber is cancelled, and waits for it.
  absl::Status Run(Start start);
  // The same, and then gives one of the request's results, such as &FileRequest::text.
  template <typename Getter>
  auto Run(Start start, Getter result)
      -> absl::StatusOr<std::remove_cvref_t<std::invoke_result_t<Getter, FileRequest&>>> {
    WEFT_RETURN_IF_ERROR(Run(start));
    return std::move(std::invoke(result, request_));
  }
  // As Run, but it does not check for cancellation first, and gives the count of bytes.
  absl::StatusOr<size_t> Await(Start start);

  FileRequest& request() { return request_; }

 private:
  const std::string_view call_;
  const std::string_view path_;
  FileRequest request_;
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_FILE_FILE_CALL_H_
