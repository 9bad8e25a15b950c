#include "weft/tools/serve/listing.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "weft/coro/status.h"
#include "weft/net/http/url.h"

namespace weft::tools {
namespace {

constexpr std::string_view kPageStart = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif; }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.4rem; overflow-wrap: anywhere; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem 0 .3rem 1.5rem; text-align: right; white-space: nowrap; vertical-align: top; border-bottom: 1px solid #8884; }
th:first-child, td:first-child { width: 100%; padding-left: 0; text-align: left; white-space: pre-wrap; overflow-wrap: anywhere; }
a { text-decoration: none; }
a:hover { text-decoration: underline; }
@media (max-width: 36rem) { tr > :last-child { display: none; } }
</style>
)";

std::string AsHtml(std::string_view text) {
  return absl::StrReplaceAll(
      EscapeForLog(text),
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string FormatSize(int64_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, " B");
  double size = static_cast<double>(bytes) / 1024;
  const char* unit = "KMGTPE";
  while (size >= 1024) {
    size /= 1024;
    ++unit;
  }
  const int64_t tenths = std::llround(size * 10);
  return absl::StrCat(tenths / 10, ".", tenths % 10, " ", std::string_view(unit, 1), "iB");
}

}  // namespace

std::string RenderListing(std::string_view path, const std::vector<Site::Child>& children) {
  std::string page =
      absl::StrCat(kPageStart, "<title>", AsHtml(path), "</title>\n<h1>", AsHtml(path),
                   "</h1>\n<table>\n<tr><th>Name<th>Size<th>Modified (UTC)\n");
  if (path != "/") page += "<tr><td><a href=\"../\">../</a><td><td>\n";
  for (const bool directories : {true, false}) {
    for (const auto& [name, info] : children) {
      if ((info.type == FileType::kDirectory) != directories) continue;
      const std::string_view slash = directories ? "/" : "";
      // Every special character is escaped in the link, so it cannot pass for a scheme or a query.
      absl::StrAppend(&page, "<tr><td><a href=\"", http::PercentEncodePath(name), slash, "\">",
                      AsHtml(name), slash, "</a><td>", directories ? "" : FormatSize(info.size),
                      "<td>",
                      absl::FormatTime("%Y-%m-%d %H:%M", info.modified, absl::UTCTimeZone()), "\n");
    }
  }
  return page + "</table>\n";
}

}  // namespace weft::tools
