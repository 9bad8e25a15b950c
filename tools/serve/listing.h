// The page for a directory that has no index.html.

#ifndef WEFT_TOOLS_SERVE_LISTING_H_
#define WEFT_TOOLS_SERVE_LISTING_H_

#include <string>
#include <string_view>
#include <vector>

#include "weft/tools/serve/site.h"

namespace weft::tools {

// `path` is decoded, and ends with '/'. Whatever bytes a name has, it stays text.
std::string RenderListing(std::string_view path, const std::vector<Site::Child>& children);

}  // namespace weft::tools

#endif  // WEFT_TOOLS_SERVE_LISTING_H_
