#include "weft/net/sim/internal/search/shrink.h"

#include <algorithm>
#include <cstddef>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/log/globals.h"
#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace weft::sim::internal {
namespace {

constexpr int kMaxRuns = 3000;
constexpr absl::Duration kMaxTime = absl::Seconds(30);

// Those of the first line, but for any with a digit.
std::set<std::string_view> WordsOf(const absl::Status& status) {
  std::set<std::string_view> words = absl::StrSplit(
      status.message().substr(0, status.message().find('\n')), ' ', absl::SkipEmpty());
  std::erase_if(
      words, [](std::string_view word) { return std::ranges::any_of(word, absl::ascii_isdigit); });
  return words;
}

// Another host or key may be named, but another fault of the program must not take this one's
// place.
bool FailsAlike(const Outcome& a, const Outcome& b) {
  if (a.expectations.empty() != b.expectations.empty()) return false;
  if (!a.expectations.empty()) {
    auto site = [](const ::testing::TestPartResult& result) {
      return std::pair(std::string_view(result.file_name() != nullptr ? result.file_name() : ""),
                       result.line_number());
    };
    return site(a.expectations[0]) == site(b.expectations[0]);
  }
  const std::set<std::string_view> first = WordsOf(a.status);
  const std::set<std::string_view> second = WordsOf(b.status);
  const size_t shared =
      std::ranges::count_if(first, [&](std::string_view word) { return second.contains(word); });
  return a.status.code() == b.status.code() &&
         5 * shared >= 3 * std::max(first.size(), second.size());
}

class Shrinker {
 public:
  Shrinker(const Trial& trial, const Outcome& failure)
      : trial_(trial), original_(failure), best_(failure) {}

  // Cheap passes come first, so that the dear ones have few faults left to try.
  Outcome Run() {
    for (const int tries : {1, 6, 40, 200}) {
      for (size_t chunk = best_.faults.size(); chunk > 0;
           chunk = std::min(chunk / 2, best_.faults.size())) {
        for (size_t at = 0; at < best_.faults.size() && !spent();) {
          if (!TryWithout(at, chunk, tries)) at += chunk;
        }
      }
    }
    return best_;
  }

 private:
  bool spent() const { return runs_ >= kMaxRuns || absl::Now() > deadline_; }

  bool TryWithout(size_t first, size_t count, int tries) {
    std::set<std::string> kept;
    for (size_t i = 0; i < best_.faults.size(); ++i) {
      if (i < first || i >= first + count) kept.insert(best_.faults[i].name);
    }
    Scenario scenario{best_.scenario.seed, best_.scenario.variation, kept};
    for (int i = 0; i < tries && !spent(); ++i) {
      if (i > 0) scenario.variation = runs_;
      ++runs_;
      // One that no longer ends would otherwise use up the time.
      Outcome outcome =
          trial_.Run(scenario, Trial::Record::kNothing, 4 * original_.elapsed + absl::Hours(1));
      if (!outcome.failed() || !FailsAlike(original_, outcome)) continue;
      best_ = std::move(outcome);
      return true;
    }
    return false;
  }

  const Trial& trial_;
  const Outcome& original_;
  Outcome best_;
  int runs_ = 0;
  const absl::Time deadline_ = absl::Now() + kMaxTime;
};

}  // namespace

Outcome Shrink(const Trial& trial, const Outcome& failure) {
  // Or thousands of runs' logs would bury that of the one that failed.
  const absl::Cleanup restore = [level = absl::MinLogLevel()] { absl::SetMinLogLevel(level); };
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  return Shrinker(trial, failure).Run();
}

}  // namespace weft::sim::internal
