// Weft's side of the storage rows, with one loop and default settings:
//
//   disk_load direct|buffered|commit FILE FIBERS SIZE SECONDS
//
// The first two read at random. The last appends records with group commit. It prints the
// nanoseconds for each, on the wall clock and of CPU.

#include <fcntl.h>

#include <cstdio>
#include <ctime>
#include <random>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "weft/coro/fiber.h"
#include "weft/coro/file.h"
#include "weft/coro/mutex.h"
#include "weft/coro/run_main.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"
#include "weft/loop/io_buffer.h"

namespace {

struct Settings {
  std::string mode;
  std::string path;
  int fibers;
  size_t size;
  double seconds;
};

absl::Status Time(const Settings& settings,
                  absl::FunctionRef<absl::Status(const weft::IoBuffer&)> step) {
  const weft::Instant start = weft::Now();
  const std::clock_t cpu_at_start = std::clock();
  bool over = false;
  double count = 0;
  WEFT_RETURN_IF_ERROR(weft::WithScope([&](weft::Scope& scope) {
    for (int i = 0; i < settings.fibers; ++i) {
      WEFT_RETURN_IF_ERROR(scope.Spawn([&] {
        const weft::IoBuffer buffer(settings.size, weft::kDirectAlignment);
        for (; !over; ++count) WEFT_RETURN_IF_ERROR(step(buffer));
        return absl::OkStatus();
      }));
    }
    const absl::Status slept = weft::Sleep(absl::Seconds(settings.seconds));
    over = true;
    return slept;
  }));
  std::printf("%.0f %.0f\n", absl::ToDoubleNanoseconds(weft::Now() - start) / count,
              static_cast<double>(std::clock() - cpu_at_start) * 1e9 / CLOCKS_PER_SEC / count);
  return absl::OkStatus();
}

absl::Status Read(const Settings& settings) {
  const int flags = settings.mode == "direct" ? O_RDONLY | O_DIRECT : O_RDONLY;
  WEFT_ASSIGN_OR_RETURN(const weft::File file, weft::File::Open(settings.path, {.flags = flags}));
  WEFT_ASSIGN_OR_RETURN(const weft::FileInfo info, file.Stat());
  // As fio does.
  posix_fadvise(file.handle().fd, 0, 0, POSIX_FADV_DONTNEED);
  posix_fadvise(file.handle().fd, 0, 0, POSIX_FADV_RANDOM);
  std::mt19937_64 random(1);
  return Time(settings, [&](const weft::IoBuffer& buffer) -> absl::Status {
    const auto offset =
        static_cast<int64_t>(random() % (info.size / buffer.size()) * buffer.size());
    WEFT_ASSIGN_OR_RETURN(const size_t size, file.Read(buffer.span(), offset));
    return size == buffer.size() ? absl::OkStatus() : absl::DataLossError("a short read");
  });
}

absl::Status Commit(const Settings& settings) {
  WEFT_ASSIGN_OR_RETURN(
      const weft::File file,
      weft::File::Open(settings.path, {.flags = O_WRONLY | O_CREAT | O_TRUNC | O_APPEND}));
  const std::string record(settings.size, 'x');
  weft::Mutex turn;
  std::string batch;
  uint64_t added = 0;
  uint64_t synced = 0;
  return Time(settings, [&](const weft::IoBuffer&) {
    batch += record;
    const uint64_t mine = ++added;
    const weft::MutexLock lock(turn);
    if (synced >= mine) return absl::OkStatus();
    const uint64_t last = added;
    WEFT_RETURN_IF_ERROR(file.Write(std::exchange(batch, {})));
    WEFT_RETURN_IF_ERROR(file.Sync(weft::SyncMode::kDataOnly));
    synced = last;
    return absl::OkStatus();
  });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 6) return 2;
  const Settings settings{argv[1], argv[2], std::stoi(argv[3]), std::stoul(argv[4]),
                          std::stod(argv[5])};
  return weft::RunMain(
      [&] { return settings.mode == "commit" ? Commit(settings) : Read(settings); }, {.loops = 1});
}
