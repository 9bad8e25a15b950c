#include "weft/net/sim/internal/faults.h"

#include <cstddef>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "weft/coro/status.h"

namespace weft::sim::internal {

std::optional<Scenario> Scenario::Parse(std::string_view text) {
  const std::vector<std::string_view> parts = absl::StrSplit(text, ':');
  Scenario scenario;
  if (!absl::SimpleAtoi(parts[0], &scenario.seed)) return std::nullopt;
  if (parts.size() == 1) return scenario;
  if (parts.size() != 3 || !absl::SimpleAtoi(parts[1], &scenario.variation)) return std::nullopt;
  const std::set<std::string> only =
      absl::StrSplit(parts[2], absl::ByAnyChar(", \n"), absl::SkipEmpty());
  scenario.only = only;
  return scenario;
}

std::string Scenario::ToString() const {
  return only ? absl::StrCat(seed, ":", variation, ":",
                             only->empty() ? "none" : absl::StrJoin(*only, ","))
              : absl::StrCat(seed);
}

std::optional<std::string> FaultLog::NextScripted() {
  std::string name = absl::StrCat("t", ++scripted_);
  if (!Allows(name)) return std::nullopt;
  return name;
}

void FaultLog::Add(std::string name, const Machine& machine, std::string_view what) {
  world_.Note(machine, absl::StrCat("FAULT: ", what));
  faults_.push_back({std::move(name), EscapeForLog(absl::StrCat(FormatTime(world_.now()), " ",
                                                                machine.name, ": ", what))});
}

void FaultLog::AddDetails(const Machine& machine, const std::vector<std::string>& details) {
  constexpr size_t kMaxShown = 8;
  std::string& description = faults_.back().description;
  for (size_t i = 0; i < details.size(); ++i) {
    world_.Note(machine, details[i]);
    if (i < kMaxShown)
      absl::StrAppend(&description, "\n    ", EscapeForLog(machine.name + ": " + details[i]));
  }
  if (details.size() > kMaxShown)
    absl::StrAppend(&description, "\n    and ", details.size() - kMaxShown, " more, in the trace");
}

}  // namespace weft::sim::internal
