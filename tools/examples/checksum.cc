// Prints the CRC-32C of every regular file under a directory, several files at a time. Symbolic
// links are not followed. A file that cannot be read is reported, and the rest go on.
//
//   checksum [DIRECTORY]

#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "weft/coro/fiber.h"
#include "weft/coro/file.h"
#include "weft/coro/offload.h"
#include "weft/coro/paths.h"
#include "weft/coro/run_main.h"
#include "weft/coro/scope.h"
#include "weft/coro/standard_streams.h"
#include "weft/coro/status.h"

namespace {

constexpr int kFilesAtOnce = 16;

struct Item {
  std::string path;
  absl::StatusOr<uint32_t> sum = 0;
};

absl::Status Walk(const std::string& directory, std::vector<Item>& items) {
  WEFT_ASSIGN_OR_RETURN(const auto entries, weft::ListDirectory(directory));
  for (const weft::DirectoryEntry& entry : entries) {
    const std::string path =
        absl::StrCat(directory, directory.ends_with('/') ? "" : "/", entry.name);
    if (entry.type == weft::FileType::kRegular) items.push_back({path});
    if (entry.type != weft::FileType::kDirectory) continue;
    if (absl::Status status = Walk(path, items); !status.ok()) items.push_back({path, status});
  }
  return absl::OkStatus();
}

absl::StatusOr<uint32_t> Checksum(const std::string& path, std::string& buffer) {
  WEFT_ASSIGN_OR_RETURN(const weft::File file, weft::File::Open(path));
  absl::crc32c_t sum{0};
  for (int64_t offset = 0;; offset += std::ssize(buffer)) {
    WEFT_ASSIGN_OR_RETURN(const size_t size, file.Read(buffer, offset));
    // On the pool, so that files are summed on all cores.
    WEFT_ASSIGN_OR_RETURN(
        sum, weft::Offload([&] { return absl::ExtendCrc32c(sum, {buffer.data(), size}); }));
    if (size < buffer.size()) return static_cast<uint32_t>(sum);
  }
}

absl::Status Print(const std::vector<Item>& items) {
  std::string sums;
  std::string errors;
  for (const auto& [path, sum] : items) {
    if (sum.ok()) absl::StrAppendFormat(&sums, "%08x  %s\n", *sum, weft::EscapeForLog(path));
    if (!sum.ok()) absl::StrAppend(&errors, sum.status().message(), "\n");
  }
  WEFT_ASSIGN_OR_RETURN(const auto out, weft::OpenSharedStream(STDOUT_FILENO));
  WEFT_RETURN_IF_ERROR(out->WriteAll(sums));
  if (errors.empty()) return out->Close();
  WEFT_ASSIGN_OR_RETURN(const auto err, weft::OpenSharedStream(STDERR_FILENO));
  WEFT_RETURN_IF_ERROR(err->WriteAll(errors));
  return absl::DataLossError("some files could not be read");
}

absl::Status Main(const std::string& directory) {
  std::vector<Item> items;
  WEFT_RETURN_IF_ERROR(Walk(directory, items));

  size_t next = 0;  // The workers share one loop, so this needs no lock.
  auto worker = [&] {
    std::string buffer(size_t{1} << 20, '\0');
    while (next < items.size()) {
      Item& item = items[next++];
      if (item.sum.ok()) item.sum = Checksum(item.path, buffer);
    }
  };
  WEFT_RETURN_IF_ERROR(weft::WithScope([&](weft::Scope& scope) {
    for (int i = 0; i < kFilesAtOnce; ++i) WEFT_RETURN_IF_ERROR(scope.Spawn(worker));
    return absl::OkStatus();
  }));
  WEFT_RETURN_IF_ERROR(weft::CheckCancelled());
  return Print(items);
}

}  // namespace

int main(int argc, char** argv) {
  // Under `bazel run`, go back to where the command was typed.
  const char* const typed_in = std::getenv("BUILD_WORKING_DIRECTORY");
  if (typed_in != nullptr && chdir(typed_in) != 0) return 1;
  return weft::RunMain([&] { return Main(argc > 1 ? argv[1] : "."); }, {.loops = 1});
}
