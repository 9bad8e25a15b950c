// A new file that takes an old one's place in one step, once it is whole and on disk. ReplaceFile
// in "weft/threadpool/file_steps.h" gives the rules. FileRequest makes these calls from a loop.
//
// Each `int` returned is 0 or an errno.
//
// Threads: one at a time, which may block. So may the destructor, unless it is not `open`.

#ifndef WEFT_THREADPOOL_REPLACEMENT_H_
#define WEFT_THREADPOOL_REPLACEMENT_H_

#include <memory>
#include <string>
#include <string_view>

#include "weft/threadpool/file_system.h"

namespace weft {
namespace internal {
struct FileTraits;
}

class Replacement {
 public:
  explicit Replacement(FileSystem& files);
  ~Replacement();

  // Opens the new file. `source` is for CopyFile, and outlives this.
  int Begin(std::string_view path, const internal::FileTraits* source = nullptr);
  // From a Begin that succeeded until Commit or Abandon.
  bool open() const { return directory_.fd >= 0; }
  // For reading and writing. Do not close it.
  FileHandle file() const { return file_; }
  // Says that the caller has set the permissions, which the old file's then do not replace.
  void KeepPermissions() { keeps_permissions_ = true; }
  int Commit();
  // Removes the new file, and leaves the old one as it was.
  void Abandon();

 private:
  int OpenNew(mode_t mode);
  int PutInPlace();
  int CloseNew();

  FileSystem& files_;
  std::string path_;       // With links followed.
  std::string temporary_;  // The new file's name, while it has one of its own.
  bool keeps_permissions_ = false;
  FileHandle directory_;
  FileHandle file_;
  std::unique_ptr<internal::FileTraits> old_;
  const internal::FileTraits* source_ = nullptr;
};

}  // namespace weft

#endif  // WEFT_THREADPOOL_REPLACEMENT_H_
