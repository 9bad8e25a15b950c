// How a handler's error becomes a reply.
//
//   if (!user) return absl::NotFoundError("for the log only");
//   if (taken) return weft::http::Error(409, "that name is taken");
//
// A status that the handler made is mapped by its code, and its message stays private:
//
//   InvalidArgument 400   PermissionDenied 403   Unimplemented 501      Unavailable 503
//   Unauthenticated 401   NotFound 404           DeadlineExceeded 504   ResourceExhausted 503
//   Anything else 500
//
// An error from one of Weft's own calls, such as a missing file, is never blamed on the client: it
// gives 500 where the table has 4xx. The exception is a call that finds fault with the request.
//
// Threads: any.

#ifndef WEFT_NET_HTTP_ERROR_H_
#define WEFT_NET_HTTP_ERROR_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace weft::http {

// An error that is answered with `status`, from 400 to 599, and whose `detail` the client sees.
// Only the log sees `cause`.
absl::Status Error(int status, std::string_view detail = {}, std::string_view cause = {});

// An error as the client is told of it.
struct Failure {
  static Failure Of(absl::Status error);

  int status = 500;
  std::string detail;  // Fit to show, though it may hold the client's own text. Often empty.
  absl::Status cause;  // Not fit to show. OK if the reply comes from Response::SendError.
};

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_ERROR_H_
