#include "weft/net/http/events.h"

#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "weft/coro/fiber.h"
#include "weft/coro/patterns.h"
#include "weft/coro/status.h"
#include "weft/net/http/headers.h"
#include "weft/net/serve.h"

namespace weft::http {

absl::Status EventStream::Send(const ServerEvent& event) {
  std::string text;
  for (const Header field : {Header{"event", event.type}, Header{"id", event.id}}) {
    if (!IsValid(field))
      return InvalidInput("an event's type and id cannot have control characters");
    if (!field.value.empty()) absl::StrAppend(&text, field.name, ": ", field.value, "\n");
  }
  if (event.retry) absl::StrAppend(&text, "retry: ", absl::ToInt64Milliseconds(*event.retry), "\n");
  constexpr std::string_view kNextLine = "\ndata: ";
  absl::StrAppend(
      &text, "data: ",
      absl::StrReplaceAll(event.data, {{"\r\n", kNextLine}, {"\r", kNextLine}, {"\n", kNextLine}}),
      "\n\n");
  return Write(text);
}

absl::Status EventStream::Write(std::string_view text) {
  // The response would take the write as a fallback, and a body that only sends would not end.
  if (net::Draining()) WEFT_RETURN_IF_ERROR(BeginWait());
  if (!turn_.TryAcquire()) WEFT_RETURN_IF_ERROR(turn_.Acquire());
  const absl::Cleanup release = [this] { turn_.Release(); };
  return response_.Write(text);
}

absl::Status StreamEvents(Response& response, absl::FunctionRef<absl::Status(EventStream&)> body,
                          absl::Duration keep_alive) {
  response.headers().Set("Content-Type", "text/event-stream");
  response.headers().Set("Cache-Control", "no-cache");
  response.headers().Set("X-Accel-Buffering", "no");  // Or nginx would hold the events back.
  WEFT_RETURN_IF_ERROR(response.Begin());
  EventStream events(response);
  auto comment = [&] {
    while (Sleep(keep_alive).ok() && events.Write(":\n\n").ok()) {
    }
  };
  return WithService(comment, [&] {
    const net::CancelOnDrain until_drain;
    const absl::Status status = body(events);
    return absl::IsCancelled(status) && net::Draining() ? absl::OkStatus() : status;
  });
}

}  // namespace weft::http
