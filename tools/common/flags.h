// Command-line flags as people type them, on top of Abseil's.

#ifndef WEFT_TOOLS_COMMON_FLAGS_H_
#define WEFT_TOOLS_COMMON_FLAGS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/time/time.h"

namespace weft::tools {

// A flag's type for a length of time. Unlike absl::Duration, it says what is wrong with "5".
struct TimeFlag {
  absl::Duration value;
};

bool AbslParseFlag(std::string_view text, TimeFlag* flag, std::string* error);
std::string AbslUnparseFlag(TimeFlag flag);

// Adds the value that a string flag has now to those that AllValues gives.
void KeepValue(const absl::Flag<std::string>& flag);
std::vector<std::string> AllValues(const absl::Flag<std::string>& flag);

// Answers -h, --help and --version, and exits on a bad flag. It warns of a flag that is given twice
// and keeps only its last value. Returns the other arguments, after the program's name.
std::vector<char*> ParseFlags(int argc, char** argv, std::string_view usage);

}  // namespace weft::tools

// Defines a string flag that may be repeated.
#define WEFT_REPEATED_FLAG(name, help) \
  ABSL_FLAG(std::string, name, "", help).OnUpdate([] { ::weft::tools::KeepValue(FLAGS_##name); })

#endif  // WEFT_TOOLS_COMMON_FLAGS_H_
