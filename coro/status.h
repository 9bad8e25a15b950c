// Errors above the loop are absl::Status values. One that came from a system call names the call
// and its address or path, and keeps the errno.
//
// Every error that Weft makes is marked as coming from a dependency. Its message may hold paths,
// addresses or data, and its code describes the failed call and not a client's request. So an HTTP
// or gRPC server logs such an error, and tells the client only that the server has failed.
//
// The mark and the errno are payloads of the status. Add context with Annotate, which keeps them:
//
//   if (!rows.ok()) return weft::Annotate(rows.status(), "loading the order");
//
// A status that you construct is your own, even if you copy another's message into it.
//
// Threads: any.

#ifndef WEFT_CORO_STATUS_H_
#define WEFT_CORO_STATUS_H_

#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace weft {

// `status`, with "<context>: " before its message. It keeps the code and every payload. OK stays
// OK.
absl::Status Annotate(const absl::Status& status, std::string_view context);

// `status`, with the mark of a dependency's error. Use it for the errors of other libraries that a
// handler calls. OK stays OK.
absl::Status FromDependency(absl::Status status);
bool IsFromDependency(const absl::Status& status);

// Whether `status` quotes the error `cause`, with any code and any words around it. Text from a
// client can have the same words, so ask only about a `cause` that is known to have happened.
bool Repeats(const absl::Status& status, const absl::Status& cause);

// Whether `status` is `cause` itself, or what Annotate makes of it.
bool IsSameError(const absl::Status& status, const absl::Status& cause);

// "<call> <subject>: <error's text>", or OK if `error` is 0. Control characters are escaped. This
// and the next two functions also set the mark of a dependency's error.
absl::Status ErrnoStatus(int error, std::string_view call, std::string_view subject = {});

// InvalidArgument, with EINVAL, for a mistake of the calling program's.
absl::Status InvalidInput(std::string_view message);

// `status`, with `error` for ErrnoOf to find.
absl::Status WithErrno(absl::Status status, int error);

// The errno behind a status of Weft's: ECANCELED for a cancellation, ETIMEDOUT for a timeout, and 0
// if there is none.
int ErrnoOf(const absl::Status& status);

// Whether `status` has one of the codes that a cancelled wait returns.
inline bool IsCancellation(const absl::Status& status) {
  return absl::IsCancelled(status) || absl::IsDeadlineExceeded(status);
}

// ResourceExhausted, with ENOMEM. It allocates nothing.
absl::Status OutOfMemory();

// What `function` returns, or an Internal error that describes what it threw. std::bad_alloc gives
// OutOfMemory. It never throws.
absl::Status CatchExceptions(absl::FunctionRef<absl::Status()> function);

// `text` on one line, with its control characters spelled out, so that it cannot forge a log entry.
std::string EscapeForLog(std::string_view text);

}  // namespace weft

// Returns the absl::Status `expression` from the calling function, unless it is OK.
#define WEFT_RETURN_IF_ERROR(...) \
  WEFT_INTERNAL_RETURN(WEFT_INTERNAL_JOIN(weft_status_, __COUNTER__), __VA_ARGS__)

// Assigns an absl::StatusOr's value to `target`, which may be a declaration, or returns its error.
#define WEFT_ASSIGN_OR_RETURN(target, ...) \
  WEFT_INTERNAL_ASSIGN(WEFT_INTERNAL_JOIN(weft_status_or_, __COUNTER__), target, __VA_ARGS__)

#define WEFT_INTERNAL_RETURN(status, ...)                                   \
  do {                                                                      \
    if (::absl::Status status = (__VA_ARGS__); !status.ok()) return status; \
  } while (false)
#define WEFT_INTERNAL_ASSIGN(result, target, ...)        \
  auto result = (__VA_ARGS__);                           \
  if (!result.ok()) return ::std::move(result).status(); \
  target = *::std::move(result)
#define WEFT_INTERNAL_JOIN(a, b) WEFT_INTERNAL_PASTE(a, b)
#define WEFT_INTERNAL_PASTE(a, b) a##b

#endif  // WEFT_CORO_STATUS_H_
