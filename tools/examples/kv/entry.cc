#include "weft/tools/examples/kv/entry.h"

#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace kv {

std::string JoinLine(const std::vector<std::string>& fields) {
  return absl::StrJoin(fields, "\t", [](std::string* line, const std::string& field) {
    *line += absl::CEscape(field);
  });
}

std::vector<std::string> SplitLine(std::string_view line) {
  std::vector<std::string> fields;
  for (const std::string_view field : absl::StrSplit(line, '\t')) {
    if (!absl::CUnescape(field, &fields.emplace_back())) return {};
  }
  return fields;
}

std::optional<Entry> Entry::Parse(std::string_view line) {
  const std::vector<std::string> fields = SplitLine(line);
  if (fields.size() != 4) return std::nullopt;
  Entry entry{.key = fields[0], .value = fields[3]};
  if (!absl::SimpleAtoi(fields[1], &entry.version)) return std::nullopt;
  for (const std::string_view pair : absl::StrSplit(fields[2], ',', absl::SkipEmpty())) {
    const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(pair, '=');
    uint64_t client = 0;
    if (!absl::SimpleAtoi(parts.first, &client) ||
        !absl::SimpleAtoi(parts.second, &entry.last_requests[client]))
      return std::nullopt;
  }
  return entry;
}

std::string Entry::ToLine() const {
  return JoinLine({key, absl::StrCat(version),
                   absl::StrJoin(last_requests, ",", absl::PairFormatter("=")), value});
}

}  // namespace kv
