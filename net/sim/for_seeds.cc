#include "weft/net/sim/for_seeds.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "weft/net/sim/internal/search/report.h"
#include "weft/net/sim/internal/search/sweep.h"

namespace weft::sim {
namespace {

using internal::Outcome;

std::string_view Variable(const char* name) {
  const char* const text = std::getenv(name);
  return text != nullptr ? text : "";
}

std::optional<uint64_t> NumberIn(const char* variable, uint64_t usual) {
  if (Variable(variable).empty() || absl::SimpleAtoi(Variable(variable), &usual)) return usual;
  ADD_FAILURE() << variable << "=" << Variable(variable) << " is not a whole number";
  return std::nullopt;
}

void Tell(const internal::Trial& trial, Outcome outcome, bool shrink) {
  if (!outcome.failed()) GTEST_SKIP() << outcome.skipped.value_or("");
  const internal::Report report = Investigate(trial, std::move(outcome), shrink);
  const std::string text = report.text + WriteRecords(report.outcome);
  // A status is a failure of its own. Expectations are reported where they were made.
  std::string lead = text;
  if (!report.outcome.status.ok()) ADD_FAILURE() << std::exchange(lead, "");
  for (const ::testing::TestPartResult& result : report.outcome.expectations)
    ADD_FAILURE_AT(result.file_name(), result.line_number())
        << std::exchange(lead, "") << result.message();
}

void TellOfExcuses(uint64_t count) {
  if (count == 0) return;
  std::fputs(
      absl::StrCat("Exits that an injected fault caused, and that were excused: ", count, "\n")
          .c_str(),
      stderr);
}

void Replay(const internal::Trial& trial, bool traces) {
  const std::optional<internal::Scenario> scenario =
      internal::Scenario::Parse(Variable("WEFT_SEED"));
  if (!scenario) {
    ADD_FAILURE() << "WEFT_SEED=" << Variable("WEFT_SEED")
                  << " is not a whole number, nor as a report gives it";
    return;
  }
  using Record = internal::Trial::Record;
  Outcome outcome = trial.Run(*scenario, traces ? Record::kAlways : Record::kIfFailed);
  if (traces) std::fputs(outcome.trace.c_str(), stdout);
  if (outcome.failed() || outcome.skipped) return Tell(trial, std::move(outcome), false);
  TellOfExcuses(outcome.excused_exits);
  for (const std::string& name : scenario->only.value_or(std::set<std::string>())) {
    if (name != "none" && std::ranges::count(outcome.faults, name, &internal::Fault::name) == 0)
      std::fputs(absl::StrCat("This run passed, but its fault ", name,
                              " never came. Search the seeds again.\n")
                     .c_str(),
                 stderr);
  }
  if (traces) std::fputs(WriteRecords(outcome).c_str(), stdout);
}

// The seeds up to `here` run in this process.
void Search(uint64_t usual_count, uint64_t here, internal::Test test, const Options& options) {
  const std::optional<uint64_t> count = NumberIn("WEFT_SEEDS", usual_count);
  const std::optional<uint64_t> traces = NumberIn("WEFT_TRACE", 0);
  if (!count || !traces) return;
  const internal::Trial trial(test, options);
  if (!Variable("WEFT_SEED").empty()) return Replay(trial, *traces != 0);
  if (*count == 0) ADD_FAILURE() << "there are no seeds to run";

  internal::Sweep sweep(trial, *count, *traces != 0);
  here = std::min(here, *count);
  std::optional<Outcome> outcome = sweep.RunHere(1, here);
  if (!outcome && here < *count) outcome = sweep.RunOnEveryCore(here + 1, *count);
  if (outcome) return Tell(trial, *std::move(outcome), true);
  TellOfExcuses(sweep.excused_exits());
  for (const auto& [name, reached] : sweep.states()) {
    if (!reached && *count >= usual_count)
      ADD_FAILURE() << "None of " << *count << " seeds reached \"" << name << "\"";
  }
}

}  // namespace

void ForSeeds(uint64_t count, internal::Test test, const Options& options) {
  Search(count, count, test, options);
}

void ForSeedsOnEveryCore(uint64_t count, internal::Test test, const Options& options) {
  Search(count, 0, test, options);
}

std::optional<Failure> FindFailure(uint64_t count, internal::Test test, const Options& options) {
  const internal::Trial trial(test, options);
  std::optional<Outcome> first = internal::Sweep(trial, count, false).RunHere(1, count);
  if (!first || !first->failed()) return std::nullopt;
  auto [outcome, text] = Investigate(trial, *std::move(first), true);
  Failure failure{.seed = outcome.scenario.seed,
                  .status = outcome.status,
                  .replay = outcome.scenario.ToString(),
                  .report = std::move(text),
                  .trace = std::move(outcome.trace)};
  for (const ::testing::TestPartResult& result : outcome.expectations) {
    failure.status.Update(absl::UnknownError(result.message()));
    absl::StrAppend(&failure.report, result.message(), "\n");
  }
  for (internal::Fault& fault : outcome.faults)
    failure.faults.push_back(std::move(fault.description));
  return failure;
}

}  // namespace weft::sim
