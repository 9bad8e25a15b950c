// How a handler's error becomes a reply.
//
//   if (!user) return absl::NotFoundError("for the log only");
//   if (taken) return weft::http::Error(409, "that name is taken");
//
// A status that the handler made, or that a gRPC server sent to it, is mapped by the table in
// google.rpc.Code. Its message stays private.
//
//   400 InvalidArgument, FailedPrecondition, OutOfRange      499 Cancelled
//   401 Unauthenticated                                      500 Unknown, Internal, DataLoss
//   403 PermissionDenied                                     501 Unimplemented
//   404 NotFound                                             503 Unavailable
//   409 AlreadyExists, Aborted                               504 DeadlineExceeded
//   429 ResourceExhausted
//
// An error from a dependency (see "weft/coro/status.h"), such as a missing file or a duplicate key,
// is never blamed on the client. It gives 503 for Unavailable and ResourceExhausted, 504 for
// DeadlineExceeded, and otherwise 500. A call that finds fault with the request returns an Error.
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
// Whether that function made `status`, and it has not been marked as a dependency's since.
bool IsError(const absl::Status& status);

// An error as the client is told of it.
struct Failure {
  static Failure Of(absl::Status error);

  int status = 500;
  std::string detail;  // Fit to show, though it may hold the client's own text. Often empty.
  absl::Status cause;  // Not fit to show. OK if the reply comes from Response::SendError.
};

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_ERROR_H_
