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

// But for any with a digit.
std::set<std::string_view> WordsOf(std::string_view text) {
  std::set<std::string_view> words =
      absl::StrSplit(text, absl::ByAnyChar(" \n"), absl::SkipEmpty());
  std::erase_if(
      words, [](std::string_view word) { return std::ranges::any_of(word, absl::ascii_isdigit); });
  return words;
}

bool ReadAlike(std::string_view a, std::string_view b) {
  const std::set<std::string_view> first = WordsOf(a);
  const std::set<std::string_view> second = WordsOf(b);
  const size_t shared =
      std::ranges::count_if(first, [&](std::string_view word) { return second.contains(word); });
  return 5 * shared >= 3 * std::max(first.size(), second.size());
}

// Another host or key may be named, but another fault of the program must not take this one's
// place.
bool FailsAlike(const Outcome& a, const Outcome& b) {
  if (a.expectations.empty() != b.expectations.empty()) return false;
  if (!a.expectations.empty()) {
    const ::testing::TestPartResult& first = a.expectations[0];
    const ::testing::TestPartResult& second = b.expectations[0];
    auto file = [](const auto& result) {
      return std::string_view(result.file_name() != nullptr ? result.file_name() : "");
    };
    return file(first) == file(second) && first.line_number() == second.line_number() &&
           ReadAlike(first.summary(), second.summary());
  }
  auto headline = [](const absl::Status& status) {
    return status.message().substr(0, status.message().find('\n'));
  };
  return a.status.code() == b.status.code() && ReadAlike(headline(a.status), headline(b.status));
}

class Shrinker {
 public:
  Shrinker(const Trial& trial, const Outcome& failure)
      : trial_(trial), original_(failure), best_(failure) {}

  // Cheap passes come first, so that the dear ones have few faults left to try.
  Outcome Run() {
    // A test that fails with no faults at all may be checking that its own have their effect.
    if (std::ranges::any_of(best_.faults, &Fault::scripted))
      keeps_scripted_ = trial_
                            .Run({best_.scenario.seed, 0, std::set<std::string>()},
                                 Trial::Record::kNothing, time_limit())
                            .failed();
    for (const int tries : {1, 6, 40, 200}) {
      for (size_t chunk = best_.faults.size(); chunk > 0;
           chunk = std::min(chunk / 2, best_.faults.size())) {
        for (size_t at = 0; at < best_.faults.size() && !spent();) {
          if (!TryWithout(at, chunk, tries)) at += chunk;
        }
      }
    }
    // So that it names no fault that was due and never came.
    if (best_.scenario.only && best_.scenario.only->size() > best_.faults.size())
      TryWithout(0, 0, 200);
    return best_;
  }

 private:
  // A run that no longer ends would otherwise use up the time.
  absl::Duration time_limit() const { return 4 * original_.elapsed + absl::Hours(1); }
  bool spent() const { return runs_ >= kMaxRuns || absl::Now() > deadline_; }

  bool TryWithout(size_t first, size_t count, int tries) {
    std::set<std::string> kept;
    for (size_t i = 0; i < best_.faults.size(); ++i) {
      if (i < first || i >= first + count || (keeps_scripted_ && best_.faults[i].scripted()))
        kept.insert(best_.faults[i].name);
    }
    if (count > 0 && kept.size() == best_.faults.size()) return false;
    Scenario scenario{best_.scenario.seed, best_.scenario.variation, kept};
    for (int i = 0; i < tries && !spent(); ++i) {
      if (i > 0) scenario.variation = runs_;
      ++runs_;

      Outcome outcome = trial_.Run(scenario, Trial::Record::kNothing, time_limit());
      if (!outcome.failed() || !FailsAlike(original_, outcome)) continue;
      best_ = std::move(outcome);
      return true;
    }
    return false;
  }

  const Trial& trial_;
  const Outcome& original_;
  Outcome best_;
  bool keeps_scripted_ = false;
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
