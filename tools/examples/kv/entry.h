// One key's state, and its form on disk and on the wire: one line, with tabs between its fields.

#ifndef WEFT_TOOLS_EXAMPLES_KV_ENTRY_H_
#define WEFT_TOOLS_EXAMPLES_KV_ENTRY_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kv {

struct Entry {
  static std::optional<Entry> Parse(std::string_view line);
  std::string ToLine() const;

  std::string key;
  uint64_t version = 0;
  std::map<uint64_t, uint64_t> last_requests;  // By client, so that a retry can be recognised.
  std::string value;
};

// Any bytes may be in a field. The line has no newline. SplitLine gives nothing for a bad one.
std::string JoinLine(const std::vector<std::string>& fields);
std::vector<std::string> SplitLine(std::string_view line);

}  // namespace kv

#endif  // WEFT_TOOLS_EXAMPLES_KV_ENTRY_H_
