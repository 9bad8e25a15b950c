#include "weft/coro/status.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <exception>
#include <new>
#include <string>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace weft {
namespace {

constexpr std::string_view kErrnoPayload = "weft/errno";
constexpr std::string_view kDependencyPayload = "weft/dependency";

// Unlike strerror, strerrordesc_np takes no lock to look for a translation.
std::string_view Describe(int error) {
  if (error == ECANCELED) return "cancelled";
  const char* const text = error == ETIMEDOUT ? "timed out" : strerrordesc_np(error);
  return text != nullptr ? text : "Unknown error";
}

}  // namespace

absl::Status Annotate(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  absl::Status annotated(status.code(), absl::StrCat(context, ": ", status.message()));
  status.ForEachPayload([&](std::string_view type, const absl::Cord& payload) {
    annotated.SetPayload(type, payload);
  });
  return annotated;
}

absl::Status FromDependency(absl::Status status) {
  // Setting a payload copies a shared status, and cancellations must need no memory.
  if (!IsFromDependency(status)) status.SetPayload(kDependencyPayload, absl::Cord());
  return status;
}

bool IsFromDependency(const absl::Status& status) {
  return status.GetPayload(kDependencyPayload).has_value();
}

bool Repeats(const absl::Status& status, const absl::Status& cause) {
  if (status.ok() || cause.ok()) return false;
  if (cause.message().empty()) return status.code() == cause.code();
  return absl::StrContains(status.message(), cause.message());
}

bool IsSameError(const absl::Status& status, const absl::Status& cause) {
  if (status.ok() || status.code() != cause.code()) return false;
  if (IsFromDependency(status) != IsFromDependency(cause)) return false;
  std::string_view context = status.message();
  return absl::ConsumeSuffix(&context, cause.message()) &&
         (context.empty() || context.ends_with(": "));
}

absl::Status ErrnoStatus(int error, std::string_view call, std::string_view subject) {
  if (error == 0) return absl::OkStatus();
  const std::string message =
      absl::StrCat(call, subject.empty() ? "" : " ", EscapeForLog(subject), ": ", Describe(error));
  return WithErrno({absl::ErrnoToStatusCode(error), message}, error);
}

absl::Status InvalidInput(std::string_view message) {
  return WithErrno(absl::InvalidArgumentError(message), EINVAL);
}

absl::Status WithErrno(absl::Status status, int error) {
  status.SetPayload(kErrnoPayload, absl::Cord(absl::StrCat(error)));
  return FromDependency(std::move(status));
}

int ErrnoOf(const absl::Status& status) {
  int error = 0;
  const auto payload = status.GetPayload(kErrnoPayload);
  if (payload && absl::SimpleAtoi(std::string(*payload), &error)) return error;
  if (absl::IsCancelled(status)) return ECANCELED;
  return absl::IsDeadlineExceeded(status) ? ETIMEDOUT : 0;
}

absl::Status OutOfMemory() {
  static const absl::NoDestructor<absl::Status> status(
      WithErrno(absl::ResourceExhaustedError("out of memory"), ENOMEM));
  return *status;
}

// Made at start-up, while there is memory to make it with.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
[[maybe_unused]] static const bool kOutOfMemoryIsReady = !OutOfMemory().ok();

absl::Status CatchExceptions(absl::FunctionRef<absl::Status()> function) {
  try {
    return function();
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  } catch (const std::exception& thrown) {
    return CatchExceptions([&] {
      return FromDependency(absl::InternalError(absl::StrCat("exception: ", thrown.what())));
    });
  } catch (...) {
    return CatchExceptions(
        [] { return FromDependency(absl::InternalError("an exception of unknown type")); });
  }
}

std::string EscapeForLog(std::string_view text) {
  if (std::ranges::none_of(text, absl::ascii_iscntrl)) return std::string(text);
  std::string escaped;
  for (const char& byte : text) {
    escaped += absl::ascii_iscntrl(byte) ? absl::CHexEscape({&byte, 1}) : std::string(1, byte);
  }
  return escaped;
}

}  // namespace weft
