// What tests observe or change about their own process.

#ifndef WEFT_LOOP_TESTING_PROCESS_STATE_H_
#define WEFT_LOOP_TESTING_PROCESS_STATE_H_

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace weft::testing {

size_t OpenDescriptors();
size_t Threads();

// How often any thread has called operator new (under a sanitizer, any allocator).
size_t Allocations();

// Makes one in that many of this thread's calls of operator new throw, at random. 0 ends that.
// Under a sanitizer it does nothing.
void FailAllocations(unsigned one_in);

// Makes a system call fail with `error` from now on, on this thread and those it starts.
void FailSystemCall(long number, int error);

// A new, empty directory, removed on destruction.
class TempDirectory {
 public:
  // By default, inside the test's own.
  explicit TempDirectory(std::string parent = "");
  TempDirectory(const TempDirectory&) = delete;
  ~TempDirectory();

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const;
  // Creates the file and the directories above it, and returns its path.
  std::string Write(std::string_view name, std::string_view contents) const;
  std::string Read(std::string_view name) const;

 private:
  std::string path_;
};

}  // namespace weft::testing

#endif  // WEFT_LOOP_TESTING_PROCESS_STATE_H_
