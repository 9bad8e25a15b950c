#include "weft/tools/serve/content_type.h"

#include <string>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace weft::tools {
namespace {

// Extensions, and their type.
constexpr std::pair<std::string_view, std::string_view> kTypes[] = {
    {"html htm", "text/html; charset=utf-8"},
    {"css", "text/css; charset=utf-8"},
    {"js mjs cjs", "text/javascript; charset=utf-8"},
    {"txt text log ini conf toml c cc cpp h hpp py rs go sh", "text/plain; charset=utf-8"},
    {"md markdown", "text/markdown; charset=utf-8"},
    {"csv", "text/csv; charset=utf-8"},
    {"tsv", "text/tab-separated-values; charset=utf-8"},
    {"ics", "text/calendar; charset=utf-8"},
    {"vtt", "text/vtt; charset=utf-8"},
    {"json map", "application/json"},
    {"jsonld", "application/ld+json"},
    {"webmanifest", "application/manifest+json"},
    {"xml", "application/xml"},
    {"xhtml", "application/xhtml+xml"},
    {"rss", "application/rss+xml"},
    {"atom", "application/atom+xml"},
    {"yaml yml", "application/yaml"},
    {"wasm", "application/wasm"},
    {"pdf", "application/pdf"},
    {"epub", "application/epub+zip"},
    {"zip", "application/zip"},
    {"gz tgz", "application/gzip"},
    {"bz2", "application/x-bzip2"},
    {"xz", "application/x-xz"},
    {"zst", "application/zstd"},
    {"tar", "application/x-tar"},
    {"png", "image/png"},
    {"apng", "image/apng"},
    {"jpg jpeg", "image/jpeg"},
    {"gif", "image/gif"},
    {"webp", "image/webp"},
    {"avif", "image/avif"},
    {"svg", "image/svg+xml"},
    {"ico", "image/x-icon"},
    {"bmp", "image/bmp"},
    {"tif tiff", "image/tiff"},
    {"woff", "font/woff"},
    {"woff2", "font/woff2"},
    {"ttf", "font/ttf"},
    {"otf", "font/otf"},
    {"mp3", "audio/mpeg"},
    {"m4a", "audio/mp4"},
    {"ogg oga opus", "audio/ogg"},
    {"wav", "audio/wav"},
    {"flac", "audio/flac"},
    {"mp4 m4v", "video/mp4"},
    {"webm", "video/webm"},
    {"ogv", "video/ogg"},
    {"mov", "video/quicktime"},
    {"m3u8", "application/vnd.apple.mpegurl"},
};

using Table = absl::flat_hash_map<std::string_view, std::string_view>;

Table MakeTable() {
  Table table;
  for (const auto& [extensions, type] : kTypes) {
    for (const std::string_view extension : absl::StrSplit(extensions, ' '))
      table[extension] = type;
  }
  return table;
}

}  // namespace

std::string_view ContentTypeOf(std::string_view path) {
  static const absl::NoDestructor<Table> table(MakeTable());
  const size_t dot = path.rfind('.');
  const auto found = dot == std::string_view::npos
                         ? table->end()
                         : table->find(absl::AsciiStrToLower(path.substr(dot + 1)));
  return found == table->end() ? "application/octet-stream" : found->second;
}

}  // namespace weft::tools
