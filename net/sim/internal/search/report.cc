#include "weft/net/sim/internal/search/report.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "weft/loop/support/print_raw.h"
#include "weft/net/sim/internal/search/shrink.h"
#include "weft/threadpool/file_steps.h"

namespace weft::sim::internal {
namespace {

constexpr size_t kMaxFaultsShown = 40;

std::string TextOf(const absl::Status& status) {
  return status.ToString(absl::StatusToStringMode::kWithNoExtraData);
}

std::string Headline(const Outcome& failure) {
  if (!failure.expectations.empty()) {
    const ::testing::TestPartResult& first = failure.expectations[0];
    return absl::StrCat(
        "line ", first.line_number(), ": ",
        absl::StrReplaceAll(absl::StripAsciiWhitespace(first.summary()), {{"\n", " "}}));
  }
  const std::string text = TextOf(failure.status);
  return text.substr(0, text.find('\n'));
}

// Empty if they agree.
std::string Difference(const Outcome& first, const Outcome& again) {
  if (again.failed() && again.digest == first.digest && again.trace == first.trace) return "";
  std::string text =
      "A second run of this seed went differently, so it was not shrunk. Look for state that "
      "outlasts a "
      "run, the real clock, threads, or the order of a hash table.";
  const std::vector<std::string_view> a = absl::StrSplit(first.trace, '\n');
  const std::vector<std::string_view> b = absl::StrSplit(again.trace, '\n');
  if (const auto [left, right] = std::ranges::mismatch(a, b); left != a.end() && right != b.end())
    absl::StrAppend(&text, " The traces part at:\n  ", *left, "\n  ", *right);
  return text + "\n";
}

std::string ListFaults(const std::vector<Fault>& faults, size_t before) {
  if (faults.empty())
    return before == 0 ? "" : absl::StrCat(" It needs none of its ", before, " faults.");
  std::string text = faults.size() < before ? absl::StrCat(" It needs only ", faults.size(),
                                                           " of its ", before, " faults:")
                                            : " Its faults:";
  const size_t first = faults.size() - std::min(faults.size(), kMaxFaultsShown);
  if (first > 0) absl::StrAppend(&text, "\n  ", first, " earlier ones, in the trace");
  for (size_t i = first; i < faults.size(); ++i)
    absl::StrAppend(&text, "\n  ", faults[i].description);
  return text;
}

}  // namespace

Report Investigate(const Trial& trial, Outcome failure, bool shrink) {
  const uint64_t seed = failure.scenario.seed;
  const std::string whole = failure.scenario.ToString();
  const size_t before = failure.faults.size();
  const std::string first = Headline(failure);
  // In case one of the runs that follow aborts.
  if (shrink && before > 0)
    support::PrintRaw(
        absl::StrCat("Shrinking seed ", seed, ", which failed with ", first, "\n").c_str());
  const std::string difference =
      shrink ? Difference(failure, trial.Run(failure.scenario, Trial::Record::kAlways)) : "";
  if (shrink && difference.empty()) {
    const Outcome least = Shrink(trial, failure);
    if (least.faults.size() < before) {
      Outcome recorded = trial.Run(least.scenario, Trial::Record::kAlways);
      if (recorded.failed()) failure = std::move(recorded);
    }
  }
  std::string text =
      absl::StrCat("Seed ", seed, " failed.", ListFaults(failure.faults, before), "\n");
  if (!failure.status.ok()) absl::StrAppend(&text, TextOf(failure.status), "\n");
  if (Headline(failure) != first) absl::StrAppend(&text, "With all its faults: ", first, "\n");
  absl::StrAppend(&text, difference, "Replay it with WEFT_SEED=", whole);
  if (const std::string shrunk = failure.scenario.ToString(); shrunk != whole)
    absl::StrAppend(&text, ", or as shown with WEFT_SEED=", shrunk);
  return {std::move(failure), text + "\n"};
}

std::string WriteRecords(const Outcome& outcome) {
  const ::testing::TestInfo* const test = ::testing::UnitTest::GetInstance()->current_test_info();
  std::string name =
      test != nullptr ? absl::StrCat(test->test_suite_name(), ".", test->name()) : "simulation";
  std::ranges::replace_if(name, [](char c) { return c != '.' && !absl::ascii_isalnum(c); }, '_');
  const char* const outputs = std::getenv("TEST_UNDECLARED_OUTPUTS_DIR");
  name = absl::StrCat(name.substr(0, 200), ".", outcome.scenario.seed);
  const std::string stem =
      std::filesystem::path(outputs != nullptr ? outputs : ::testing::TempDir()) / name;
  for (const auto& [ending, text] :
       {std::pair(".txt", &outcome.trace), std::pair(".json", &outcome.timeline)}) {
    // Not ofstream, which would follow another user's link in a shared directory.
    if (const int error = blocking::ReplaceFile(FileSystem::Kernel(), stem + ending, *text))
      return absl::StrCat("Could not write ", stem, ending, ": ", NameOfError(error), "\n");
  }
  // The directory that Bazel gives a test is gone once it has ended.
  return absl::StrCat(
      "The trace is ", outputs != nullptr ? name : stem,
      ".txt, and Perfetto opens the .json beside it",
      outputs != nullptr ? ", in this test's test.outputs under bazel-testlogs.\n" : ".\n");
}

}  // namespace weft::sim::internal
