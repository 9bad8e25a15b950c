#include "weft/tools/common/flags.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <set>

#include "absl/base/no_destructor.h"
#include "absl/flags/commandlineflag.h"
#include "absl/flags/parse.h"
#include "absl/flags/reflection.h"
#include "absl/flags/usage.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace weft::tools {

extern const char kVersion[];  // The build makes it from MODULE.bazel.

namespace {

// By the name of each flag that may be repeated.
std::map<std::string_view, std::vector<std::string>>& RepeatedFlags() {
  static absl::NoDestructor<std::map<std::string_view, std::vector<std::string>>> flags;
  return *flags;
}

void PrintHelp(std::string_view usage) {
  absl::PrintF("%s: %s\n\n", program_invocation_short_name, usage);
  const auto all = absl::GetAllFlags();
  for (const auto& [name, flag] : std::map(all.begin(), all.end())) {
    if (!absl::StrContains(flag->Filename(), "tools/")) continue;
    const std::string usual = flag->DefaultValue();
    absl::PrintF("  --%s%s%s\n      %s\n", name, usual.empty() ? "" : "=", usual, flag->Help());
  }
}

}  // namespace

bool AbslParseFlag(std::string_view text, TimeFlag* flag, std::string* error) {
  text = absl::StripAsciiWhitespace(text);
  if (absl::ParseDuration(text, &flag->value)) return true;
  double number = 0;
  *error = absl::SimpleAtod(text, &number)
               ? absl::StrCat("it needs a unit, as in ", text, "s or ", text, "ms")
               : "it is not a time such as 250ms, 10s, 5m, 1h30m or inf";
  return false;
}

std::string AbslUnparseFlag(TimeFlag flag) { return absl::FormatDuration(flag.value); }

void KeepValue(const absl::Flag<std::string>& flag) {
  // Abseil makes the first call when the flag is defined, with its default.
  const auto [entry, first] =
      RepeatedFlags().try_emplace(absl::GetFlagReflectionHandle(flag).Name());
  if (!first) entry->second.push_back(absl::GetFlag(flag));
}

std::vector<std::string> AllValues(const absl::Flag<std::string>& flag) {
  return RepeatedFlags()[absl::GetFlagReflectionHandle(flag).Name()];
}

std::vector<char*> ParseFlags(int argc, char** argv, std::string_view usage) {
  std::set<std::string_view> seen;
  for (int i = 1; i < argc && std::string_view(argv[i]) != "--"; ++i) {
    std::string_view name = argv[i];
    if (!name.starts_with('-')) continue;
    name.remove_prefix(name.starts_with("--") ? 2 : 1);
    const bool has_value =
        absl::StrContains(name, '=') || (i + 1 < argc && !absl::StartsWith(argv[i + 1], "--"));
    name = name.substr(0, name.find('='));
    if (name == "h" || name == "help") {
      PrintHelp(usage);
      std::exit(0);
    }
    if (name == "version") {
      absl::PrintF("%s (Weft) %s\n", program_invocation_short_name, &kVersion[0]);
      std::exit(0);
    }
    const absl::CommandLineFlag* const flag = absl::FindCommandLineFlag(name);
    if (flag == nullptr || !absl::StrContains(flag->Filename(), "tools/")) continue;
    if (!has_value && !flag->IsOfType<bool>()) {
      absl::FPrintF(stderr, "%s: --%s needs a value\n", program_invocation_short_name, name);
      std::exit(1);
    }
    if (!RepeatedFlags().contains(name) && !seen.insert(name).second) {
      absl::FPrintF(stderr, "%s: --%s is given more than once, and only the last counts\n",
                    program_invocation_short_name, name);
    }
  }
  absl::SetProgramUsageMessage(usage);
  std::vector<char*> arguments = absl::ParseCommandLine(argc, argv);
  arguments.erase(arguments.begin());
  return arguments;
}

}  // namespace weft::tools
