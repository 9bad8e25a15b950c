#include "weft/net/http/error.h"

#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/status.h"
#include "weft/net/http/text.h"

namespace weft::http {
namespace {

constexpr std::string_view kPayload = "weft/http";  // The status's three digits, then the detail.

using enum absl::StatusCode;

// From google.rpc.Code. Of the codes that share a status, the first is the one that Error gives.
constexpr std::pair<absl::StatusCode, int> kStatuses[] = {
    {kInvalidArgument, 400},   {kFailedPrecondition, 400},
    {kOutOfRange, 400},        {kUnauthenticated, 401},
    {kPermissionDenied, 403},  {kNotFound, 404},
    {kAlreadyExists, 409},     {kAborted, 409},
    {kResourceExhausted, 429}, {kUnimplemented, 501},
    {kUnavailable, 503},       {kDeadlineExceeded, 504}};

int StatusFor(absl::StatusCode code) {
  // CodeFor reads the table backwards, and Error(499) must not look like a cancellation.
  if (code == kCancelled) return 499;
  for (const auto& [each, status] : kStatuses) {
    if (each == code) return status;
  }
  return 500;
}

absl::StatusCode CodeFor(int status) {
  for (const auto& [code, each] : kStatuses) {
    if (each == status) return code;
  }
  return status < 500 ? kInvalidArgument : kInternal;
}

int StatusForDependency(absl::StatusCode code) {
  if (code == kUnavailable || code == kResourceExhausted) return 503;
  return code == kDeadlineExceeded ? 504 : 500;
}

}  // namespace

absl::Status Error(int status, std::string_view detail, std::string_view cause) {
  if (status < 400 || status > 599)
    return FromDependency(absl::InternalError(absl::StrCat(status, " is not an HTTP error")));
  std::string_view message = cause;
  if (message.empty()) message = detail;
  if (message.empty()) message = ReasonPhrase(status);
  absl::Status error(CodeFor(status), message);
  error.SetPayload(kPayload, absl::Cord(absl::StrCat(status, detail)));
  return error;
}

bool IsError(const absl::Status& status) {
  return status.GetPayload(kPayload).has_value() && !IsFromDependency(status);
}

Failure Failure::Of(absl::Status error) {
  Failure failure{.cause = std::move(error)};
  const absl::StatusCode code = failure.cause.code();
  if (IsFromDependency(failure.cause)) {
    failure.status = StatusForDependency(code);
  } else if (const auto payload = failure.cause.GetPayload(kPayload)) {
    const std::string text(*payload);
    if (absl::SimpleAtoi(text.substr(0, 3), &failure.status)) failure.detail = text.substr(3);
  } else {
    failure.status = StatusFor(code);
  }
  return failure;
}

}  // namespace weft::http
