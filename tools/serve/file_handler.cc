#include "weft/tools/serve/file_handler.h"

#include <optional>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "weft/coro/offload.h"
#include "weft/coro/status.h"
#include "weft/net/http/url.h"
#include "weft/tools/serve/conditions.h"
#include "weft/tools/serve/listing.h"

namespace weft::tools {
namespace {

absl::Status SendFile(const FoundFile& found, const http::Request& request,
                      http::Response& response) {
  const OpenFile& entry = *found.open;
  const bool is_get = request.method() == "GET";
  const Validators& validators = entry.validators;
  const Selection part = Select(request.headers(), validators, entry.info.size, is_get);
  if (part.status == 416)
    response.AddHeader("Content-Range", absl::StrCat("bytes */", entry.info.size));
  if (part.status >= 400) return response.SendError(part.status);

  response.SetStatus(part.status);
  response.AddHeader("ETag", validators.etag);
  // Or browsers would guess how long it stays fresh, and show an old version.
  response.AddHeader("Cache-Control", "no-cache");
  if (part.status == 304) return response.Send();
  response.AddHeader("Last-Modified", validators.modified_text);
  response.AddHeader("Accept-Ranges", "bytes");
  response.AddHeader("Content-Type", entry.content_type);
  response.AddHeader("X-Content-Type-Options", "nosniff");
  if (part.status == 206) {
    response.AddHeader("Content-Range",
                       absl::StrCat("bytes ", part.offset, "-", part.offset + part.size - 1, "/",
                                    entry.info.size));
  }
  if (!is_get) return response.Begin(part.size);
  if (found.contents == nullptr) return response.SendFile(entry.file, part.offset, part.size);
  return response.Send(std::string_view(*found.contents).substr(part.offset, part.size));
}

absl::Status SendListing(const Site& site, std::string_view path, http::Response& response) {
  WEFT_ASSIGN_OR_RETURN(const auto children, site.List(path));
  WEFT_ASSIGN_OR_RETURN(const std::string page,
                        Offload([&] { return RenderListing(path, children); }));
  response.AddHeader("Content-Type", "text/html; charset=utf-8");
  response.AddHeader("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'");
  response.AddHeader("Cache-Control", "no-cache");
  return response.Send(page);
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
  const std::optional<std::string> path = http::PercentDecode(request.path());
  if (!path) return response.SendError(400, "a % in the path is not followed by two hex digits");
  if (absl::StrContains(*path, '\0')) return response.SendError(400, "the path has a NUL byte");

  if (!request.path().ends_with('/')) {
    WEFT_ASSIGN_OR_RETURN(const FoundFile found, site.Find(*path, &request.stream()));
    return found.open->file.is_open() ? SendFile(found, request, response)
                                      : RedirectToDirectory(*path, request.query(), response);
  }
  const absl::StatusOr<FoundFile> index = site.Find(*path + "index.html", &request.stream());
  if (index.ok() && index->open->file.is_open()) return SendFile(*index, request, response);
  if (!index.ok() && !absl::IsNotFound(index.status())) return index.status();
  return SendListing(site, *path, response);
}

}  // namespace weft::tools
