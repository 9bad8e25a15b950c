#include "weft/queue/require.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>
#include <tuple>

#include "absl/strings/str_format.h"

namespace weft {

void Die(const char* rule, const char* file, int line) {
  // Not stdio, which takes locks and 8 KiB of a fiber's stack.
  char text[512];
  const std::string_view path = file;
  const int size = absl::SNPrintF(text, sizeof text, "weft: %s (%s:%d)\n", rule,
                                  path.substr(path.rfind('/') + 1), line);
  std::ignore = write(STDERR_FILENO, text, std::min<size_t>(size, sizeof text - 1));
  std::abort();
}

}  // namespace weft
