#include "weft/tools/serve/file_handler.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "weft/coro/status.h"
#include "weft/net/http/url.h"
#include "weft/tools/serve/content_type.h"

namespace weft::tools {
namespace {

// All the memory that a download takes, whatever the file's size.
constexpr int64_t kChunk = 128 << 10;

absl::Status SendContents(const Site::Entry& entry, http::Response& response) {
  const auto buffer = std::make_unique_for_overwrite<char[]>(std::min(entry.size, kChunk));
  for (int64_t offset = 0; offset < entry.size; offset += kChunk) {
    const size_t wanted = std::min(entry.size - offset, kChunk);
    WEFT_ASSIGN_OR_RETURN(const size_t size, entry.file.Read({buffer.get(), wanted}, offset));
    if (size < wanted) return absl::DataLossError("the file shrank while it was being sent");
    // Only now, so that a file that cannot be read gets an error status.
    if (offset == 0) WEFT_RETURN_IF_ERROR(response.Begin(entry.size));
    WEFT_RETURN_IF_ERROR(response.Write({buffer.get(), size}));
  }
  return absl::OkStatus();
}

// Relative links in a directory's page only work if its URL ends with a slash.
absl::Status RedirectToDirectory(std::string_view path, std::string_view query,
                                 http::Response& response) {
  // A browser takes "//name" for another host.
  const std::string parts = absl::StrJoin(absl::StrSplit(path, '/', absl::SkipEmpty()), "/");
  response.SetStatus(302);
  response.AddHeader("Location",
                     absl::StrCat("/", http::PercentEncodePath(parts), parts.empty() ? "" : "/",
                                  query.empty() ? "" : "?", query));
  return response.Send();
}

}  // namespace

absl::Status ServeFile(const Site& site, http::Request& request, http::Response& response) {
  if (request.method() != "GET" && request.method() != "HEAD") {
    response.AddHeader("Allow", "GET, HEAD");
    return response.SendError(405);
  }
  std::optional<std::string> path = http::PercentDecode(request.path());
  if (!path) return response.SendError(400, "a % in the path is not followed by two hex digits");
  if (absl::StrContains(*path, '\0')) return response.SendError(400, "the path has a NUL byte");

  const bool wants_index = request.path().ends_with('/');
  if (wants_index) *path += "index.html";
  WEFT_ASSIGN_OR_RETURN(const Site::Entry entry, site.Find(*path));
  if (entry.is_directory) {
    if (wants_index) return response.SendError(404);
    WEFT_RETURN_IF_ERROR(site.Find(*path + "/index.html").status());
    return RedirectToDirectory(*path, request.query(), response);
  }

  response.AddHeader("Content-Type", ContentTypeOf(*path));
  response.AddHeader("X-Content-Type-Options", "nosniff");
  if (request.method() == "HEAD") return response.Begin(entry.size);
  return SendContents(entry, response);
}

}  // namespace weft::tools
