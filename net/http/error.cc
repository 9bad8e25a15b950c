#include "weft/net/http/error.h"

#include <algorithm>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/status.h"
#include "weft/net/http/text.h"

namespace weft::http {
namespace {

constexpr std::string_view kPayload = "weft/http";  // The status's three digits, then the detail.

constexpr std::pair<absl::StatusCode, int> kStatuses[] = {
    {absl::StatusCode::kInvalidArgument, 400},  {absl::StatusCode::kUnauthenticated, 401},
    {absl::StatusCode::kPermissionDenied, 403}, {absl::StatusCode::kNotFound, 404},
    {absl::StatusCode::kInternal, 500},         {absl::StatusCode::kUnimplemented, 501},
    {absl::StatusCode::kUnavailable, 503},      {absl::StatusCode::kResourceExhausted, 503},
    {absl::StatusCode::kDeadlineExceeded, 504}};

}  // namespace

absl::Status Error(int status, std::string_view detail, std::string_view cause) {
  if (status < 400 || status > 599)
    return absl::InternalError(absl::StrCat(status, " is not an HTTP error"));
  const auto* const known =
      std::ranges::find(kStatuses, status, &std::pair<absl::StatusCode, int>::second);
  const absl::StatusCode other =
      status < 500 ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kInternal;
  absl::Status error(known != std::end(kStatuses) ? known->first : other,
                     !cause.empty()    ? cause
                     : !detail.empty() ? detail
                                       : ReasonPhrase(status));
  error.SetPayload(kPayload, absl::Cord(absl::StrCat(status, detail)));
  return error;
}

Failure Failure::Of(absl::Status error) {
  Failure failure{.cause = std::move(error)};
  if (const auto payload = failure.cause.GetPayload(kPayload)) {
    const std::string text(*payload);
    if (absl::SimpleAtoi(text.substr(0, 3), &failure.status)) failure.detail = text.substr(3);
    return failure;
  }
  for (const auto& [code, status] : kStatuses) {
    if (code == failure.cause.code() && (status >= 500 || ErrnoOf(failure.cause) == 0))
      failure.status = status;
  }
  return failure;
}

}  // namespace weft::http
