// Answers GET and HEAD from a Site.

#ifndef WEFT_TOOLS_SERVE_FILE_HANDLER_H_
#define WEFT_TOOLS_SERVE_FILE_HANDLER_H_

#include "absl/status/status.h"
#include "weft/net/http/request.h"
#include "weft/net/http/response.h"
#include "weft/tools/serve/site.h"

namespace weft::tools {

absl::Status ServeFile(const Site& site, http::Request& request, http::Response& response);

}  // namespace weft::tools

#endif  // WEFT_TOOLS_SERVE_FILE_HANDLER_H_
