// The experiments on disks, beside fio.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "weft/tools/bench/catalog.h"
#include "weft/tools/bench/client_process.h"
#include "weft/tools/bench/commands.h"

namespace weft::bench {
namespace {

constexpr size_t kFileSize = kKiB * kKiB * kKiB;
constexpr size_t kRecord = 128;
constexpr int kRounds = 10;

class StoragePlanner {
 public:
  explicit StoragePlanner(const Setup& setup)
      : setup_(setup), seconds_(std::max(setup.seconds, 0.3)) {}

  // fio has registered buffers and files, submits in batches, and keeps no latency figures.
  Experiment Read(const std::string& name, const std::string& mode, int depth, size_t size,
                  double target = 0) const {
    const std::vector<std::string> flags = {"--rw=randread",
                                            "--ioengine=io_uring",
                                            "--fixedbufs",
                                            "--registerfiles",
                                            "--norandommap",
                                            mode == "direct" ? "--direct=1" : "--direct=0",
                                            absl::StrCat("--bs=", size),
                                            absl::StrCat("--iodepth=", depth),
                                            absl::StrCat("--iodepth_batch_submit=", depth),
                                            absl::StrCat("--iodepth_batch_complete_max=", depth)};
    auto file = [&files = setup_.files] {
      const std::string path = files.Fill("disk", kFileSize);
      const Socket written(open(path.c_str(), O_RDONLY | O_CLOEXEC));
      Check(fsync(written.fd()) == 0, "fsync");
      return path;
    };
    return Pair(name, Fio(file, flags, 1), Weft(name, file, mode, depth, size), target);
  }

  // fio writes and syncs a whole batch of records at a time, which is the most that grouping can
  // do.
  Experiment Commit(const std::string& name, int writers) const {
    auto file = [&files = setup_.files] { return files.Write("log", ""); };
    const std::vector<std::string> flags = {"--rw=write",
                                            "--ioengine=psync",
                                            "--fdatasync=1",
                                            "--fallocate=none",
                                            "--create_on_open=1",
                                            absl::StrCat("--size=", kFileSize),
                                            absl::StrCat("--bs=", kRecord * writers)};
    return Pair(name, Fio(file, flags, writers), Weft(name, file, "commit", writers, kRecord), 0);
  }

 private:
  using MakeFile = std::function<std::string()>;

  static Experiment Pair(const std::string& name, const Contender& fio, const Contender& weft,
                         double target) {
    return {name, fio,    {weft}, {{&Sample::time, target}, {&Sample::cpu, target, "_cpu"}},
            1,    kRounds};
  }

  Contender Fio(const MakeFile& file, const std::vector<std::string>& flags, int units) const {
    const Measure measure = [=, seconds = seconds_] {
      std::vector<std::string> words = {
          "fio",
          "--name=peer",
          "--minimal",
          "--thread",
          "--gtod_reduce=1",
          "--time_based",
          absl::StrCat("--runtime=", static_cast<int>(seconds * 1000), "ms"),
          "--filename=" + file()};
      words.insert(words.end(), flags.begin(), flags.end());
      const std::vector<std::string> fields =
          absl::StrSplit(ClientProcess(words, false).ReadLine(), ';');
      Check(fields.size() > 88, "fio is not installed, or has failed");
      // Its terse format: reads and writes a second, then user and system CPU in percent.
      const double time = 1e9 / (std::stod(fields[7]) + std::stod(fields[48])) / units;
      return Sample{.time = time,
                    .cpu = time * (std::stod(fields[87]) + std::stod(fields[88])) / 100};
    };
    return {"fio", [measure] { return measure; }};
  }

  Contender Weft(const std::string& row, const MakeFile& file, const std::string& mode, int fibers,
                 size_t size) const {
    const Measure measure = [=, seconds = seconds_] {
      ClientProcess load({Built("servers/disk_load"), mode, file(), absl::StrCat(fibers),
                          absl::StrCat(size), absl::StrCat(seconds)},
                         false);
      const std::vector<std::string> fields = absl::StrSplit(load.ReadLine(), ' ');
      Check(fields.size() == 2, "the load has failed");
      return Sample{.time = std::stod(fields[0]), .cpu = std::stod(fields[1])};
    };
    return {"Weft", [measure] { return measure; }, row};
  }

  const Setup& setup_;
  const double seconds_;
};

}  // namespace

void AddStorage(const Setup& setup, Catalog& catalog) {
  const StoragePlanner plan(setup);
  catalog.storage = {plan.Read("direct_read", "direct", 64, 4 * kKiB, 0.9),
                     plan.Read("direct_read_single", "direct", 1, 4 * kKiB),
                     plan.Read("direct_read_1m", "direct", 8, kKiB * kKiB),
                     plan.Read("buffered_read", "buffered", 64, 4 * kKiB),
                     plan.Commit("commit_single", 1),
                     plan.Commit("commit_group", 64)};
}

}  // namespace weft::bench
