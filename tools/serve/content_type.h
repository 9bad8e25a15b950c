// The media type of a file, from its name.

#ifndef WEFT_TOOLS_SERVE_CONTENT_TYPE_H_
#define WEFT_TOOLS_SERVE_CONTENT_TYPE_H_

#include <string_view>

namespace weft::tools {

// Text is taken to be UTF-8. An unknown extension gives application/octet-stream.
std::string_view ContentTypeOf(std::string_view path);

}  // namespace weft::tools

#endif  // WEFT_TOOLS_SERVE_CONTENT_TYPE_H_
