#include "weft/coro/internal/scheduler/identity.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"

namespace weft::internal {

void Identity::SetName(std::string_view text) {
  auto printable = [](char c) { return absl::ascii_iscntrl(c) ? '?' : c; };
  *std::ranges::transform(text.substr(0, name.size() - 1), name.begin(), printable).out = '\0';
}

std::string Identity::ShortName() const {
  if (name[0] != '\0') return name.data();
  std::string_view where = site.text;
  if (site.line != 0) return absl::StrCat(where.substr(where.rfind('/') + 1), ":", site.line);
  // Clang calls a type "(lambda at dir/file.cc:12:34)".
  const size_t at = where.find("(lambda at ");
  if (at == std::string_view::npos) return "";
  where = where.substr(at + 11, where.find(')', at) - at - 11);
  where = where.substr(0, where.rfind(':'));
  return std::string(where.substr(where.rfind('/') + 1));
}

std::string_view Identity::Describe(std::span<char> buffer) const {
  const char* const shown = name[0] == '\0' ? "unnamed" : name.data();
  std::string_view where = site.text;
  if (site.line != 0) {
    absl::SNPrintF(buffer.data(), buffer.size(), "\"%s\" (spawned at %s:%d)", shown, where,
                   site.line);
    return buffer.data();
  }
  if (const size_t at = where.find("F = "); at != std::string_view::npos) {
    where = absl::StripSuffix(where.substr(at + 4), "]");
  }
  absl::SNPrintF(buffer.data(), buffer.size(), "\"%s\" (spawned for %s)", shown, where);
  return buffer.data();
}

}  // namespace weft::internal
