// The soft limit on open files. It is usually 1,024 only for the sake of select(), which a child
// process may still use.
//
// Threads: any.

#ifndef WEFT_LOOP_SUPPORT_FILE_LIMIT_H_
#define WEFT_LOOP_SUPPORT_FILE_LIMIT_H_

#include <sys/resource.h>

namespace weft::support {

// Raises it to the hard limit.
void RaiseFileLimit();

// The limit from before that, unless the program has since chosen its own.
rlimit FileLimitForChildren();

}  // namespace weft::support

#endif  // WEFT_LOOP_SUPPORT_FILE_LIMIT_H_
