#include "weft/loop/sim/trace.h"

#include <cstring>
#include <map>
#include <ranges>
#include <string_view>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "weft/loop/support/format.h"
#include "weft/loop/support/utf8.h"

namespace weft::sim {
namespace {

// Paths and programs' own lines may hold anything, and must not forge a line or end a JSON string.
std::string Escape(std::string_view text, bool json) {
  std::string escaped;
  for (const char c : support::MendUtf8(text)) {
    if (absl::ascii_iscntrl(c)) {
      escaped += json        ? support::Format("\\u%04x", c)
                 : c == '\n' ? "\\n"
                             : support::Format("\\x%02x", c);
      continue;
    }
    if (json && (c == '"' || c == '\\')) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string Describe(const TraceEntry& entry) {
  std::string text = entry.what;
  if (entry.subject != nullptr) absl::StrAppend(&text, text.empty() ? "" : " ", *entry.subject);
  if (entry.error != 0) absl::StrAppend(&text, ": ", NameOfError(entry.error));
  if (entry.bytes >= 0)
    absl::StrAppend(&text, ": ", entry.bytes, entry.bytes == 1 ? " byte" : " bytes");
  return text;
}

std::string Microseconds(int64_t nanos) {
  return support::Format("%d.%03d", nanos / 1000, nanos % 1000);
}

}  // namespace

std::string FormatTime(Instant time) {
  return support::Format("%d.%09d", time.nanos() / 1'000'000'000, time.nanos() % 1'000'000'000);
}

std::string NameOfError(int error) {
  const char* const name = strerrorname_np(error);
  return name != nullptr ? absl::StrCat(name, " (", strerrordesc_np(error), ")")
                         : absl::StrCat("error ", error);
}

std::string Trace::Text() const {
  std::string text;
  for (const TraceEntry& entry : blocks_ | std::views::join) {
    const Actor* const actor = entry.caller.actor.get();
    const std::string line = absl::StrCat(*entry.host, actor != nullptr ? ", " + actor->name : "",
                                          ": ", Describe(entry));
    absl::StrAppend(&text, FormatTime(entry.time), " ", Escape(line, false));
    const absl::Duration took = absl::Trunc(entry.time - entry.caller.since, absl::Microseconds(1));
    if (took > absl::ZeroDuration()) absl::StrAppend(&text, ", after ", took);
    text += '\n';
  }
  return text;
}

std::string Trace::Timeline() const {
  std::string events;
  auto add = [&](char phase, size_t process, size_t thread, std::string_view name,
                 std::string_view rest) {
    absl::StrAppend(&events, events.empty() ? "\n" : ",\n",
                    support::Format(R"({"ph":"%c","pid":%d,"tid":%d,"name":"%s",%s})", phase,
                                    process, thread, Escape(name, true), rest));
  };
  auto called = [](std::string_view name) {
    return absl::StrCat(R"("args":{"name":")", Escape(name, true), "\"}");
  };
  // Processes and threads share one range of numbers. A host's own thread has the host's.
  std::map<std::tuple<const std::string*, uint64_t, uint64_t>, size_t> numbers;
  for (const TraceEntry& entry : blocks_ | std::views::join) {
    const auto [host, new_host] = numbers.try_emplace({entry.host, 0, 0}, numbers.size() + 1);
    const size_t process = host->second;
    size_t thread = process;
    if (new_host) {
      add('M', process, thread, "process_name", called(*entry.host));
      add('M', process, thread, "thread_name", called("host"));
    }
    if (const Actor* const actor = entry.caller.actor.get()) {
      const auto [fiber, new_fiber] =
          numbers.try_emplace({entry.host, actor->life, actor->id}, numbers.size() + 1);
      thread = fiber->second;
      if (new_fiber) add('M', process, thread, "thread_name", called(actor->name));
    }
    // A fiber waits for one thing at a time. Callbacks' waits overlap, which a thread cannot show.
    const int64_t nanos = entry.time.nanos() - entry.caller.since.nanos();
    if (nanos > 0 && thread != process) {
      add('X', process, thread, Describe(entry),
          absl::StrCat(R"("ts":)", Microseconds(entry.caller.since.nanos()), R"(,"dur":)",
                       Microseconds(nanos)));
    } else {
      add('i', process, thread, Describe(entry),
          absl::StrCat(R"("s":"t","ts":)", Microseconds(entry.time.nanos())));
    }
  }
  return absl::StrCat(R"({"traceEvents":[)", events, "\n]}\n");
}

}  // namespace weft::sim
