// What a simulated disk keeps, and what it loses.

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/fiber.h"
#include "weft/coro/file.h"
#include "weft/coro/paths.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/testing/process_state.h"
#include "weft/net/sim/for_seeds.h"

namespace weft::sim {
namespace {

using ::testing::ElementsAre;
using testing::ErrnoIn;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using Outcomes = std::set<std::string>;

constexpr OpenOptions kCreate{.flags = O_RDWR | O_CREAT};

std::string Look(const Simulation& sim, std::string_view path) {
  return sim.ReadFile("db", path).value_or("(none)");
}

// What `look` says after `program` has run on a disk that held /weft-data/old, and the power was
// cut.
Outcomes AfterPowerCuts(const std::function<absl::Status(Simulation&)>& program,
                        const std::function<std::string(Simulation&)>& look) {
  Outcomes outcomes;
  for (uint64_t seed = 1; seed <= 300; ++seed) {
    Simulation sim(seed);
    sim.AddHost("db", [&] { return program(sim); });
    EXPECT_OK(sim.WriteFile("db", "/weft-data/old", "old"));
    EXPECT_OK(sim.Run([&] { return sim.Crash("db"), absl::OkStatus(); }));
    outcomes.insert(look(sim));
  }
  return outcomes;
}

Outcomes FileAfterPowerCuts(std::string_view path,
                            const std::function<absl::Status(Simulation&)>& program) {
  return AfterPowerCuts(program, [&](Simulation& sim) { return Look(sim, path); });
}

TEST(PowerCut, KeepsLosesTearsOrBlanksAnUnsyncedAppend) {
  const Outcomes outcomes = FileAfterPowerCuts("/weft-data/old", [](Simulation&) {
    return File::Open("/weft-data/old", {.flags = O_WRONLY | O_APPEND})->Write("abc");
  });
  EXPECT_THAT(outcomes, IsSupersetOf(Outcomes{"old", "olda", "oldab", "oldabc",
                                              std::string("old\0\0\0", 6)}));
  EXPECT_GT(outcomes.size(), 5U) << "garbage";
  for (const std::string& outcome : outcomes)
    EXPECT_TRUE(outcome.starts_with("old") && outcome.size() <= 6);
}

TEST(PowerCut, ReordersWritesAndTearsThemOnlyBetweenSectors) {
  auto program = [](Simulation&) {
    const File file = *File::Open("/weft-data/old", kCreate);
    WEFT_RETURN_IF_ERROR(file.Write(std::string(2048, '-'), 0));
    WEFT_RETURN_IF_ERROR(file.Sync());
    WEFT_RETURN_IF_ERROR(file.Write(std::string(1024, 'a'), 0));
    return file.Write(std::string(512, 'b'), 1024);
  };
  const Outcomes outcomes = AfterPowerCuts(program, [](Simulation& sim) {
    const std::string bytes = Look(sim, "/weft-data/old");
    std::string sectors;
    for (size_t at = 0; at < bytes.size(); at += 512) {
      EXPECT_EQ(bytes.substr(at, 512), std::string(512, bytes[at]));
      sectors += bytes[at];
    }
    return sectors;
  });
  EXPECT_THAT(outcomes,
              ElementsAre("----", "--b-", "-a--", "-ab-", "a---", "a-b-", "aa--", "aab-"));
}

TEST(PowerCut, UndoesNamesUnlessTheirOwnDirectoryWasSynced) {
  for (const std::string synced : {"/", "/weft-data"}) {
    auto program = [&](Simulation&) {
      const File file = *File::Open("/weft-data/new", kCreate);
      WEFT_RETURN_IF_ERROR(file.Write("new"));
      WEFT_RETURN_IF_ERROR(file.Sync());
      WEFT_RETURN_IF_ERROR(Rename("/weft-data/new", "/weft-data/moved"));
      WEFT_RETURN_IF_ERROR(Unlink("/weft-data/old"));
      return SyncDirectory(synced);
    };
    const Outcomes outcomes = AfterPowerCuts(program, [](Simulation& sim) {
      std::string names;
      const auto entries = sim.ListDirectory("db", "/weft-data");
      for (const DirectoryEntry& entry : *entries) names += entry.name + " ";
      return names;
    });
    EXPECT_EQ(outcomes, synced == "/"
                            ? (Outcomes{"", "moved ", "moved old ", "new ", "new old ", "old "})
                            : Outcomes{"moved "});
  }
}

TEST(PowerCut, NeverCutsASyncedFileOffTheTree) {
  auto program = [](Simulation&) {
    WEFT_RETURN_IF_ERROR(MakeDirectory("/weft-new"));
    WEFT_RETURN_IF_ERROR(Rename("/weft-data/old", "/weft-new/old"));
    return RemoveDirectory("/weft-data");
  };
  auto look = [](Simulation& sim) {
    return Look(sim, "/weft-data/old") + Look(sim, "/weft-new/old");
  };
  EXPECT_THAT(AfterPowerCuts(program, look), ElementsAre("(none)old", "old(none)"));
}

TEST(PowerCut, UndoesAMoveUnlessItsTargetDirectoryWasSynced) {
  for (const std::string synced : {"/weft-data", "/"}) {
    auto program = [&](Simulation&) {
      WEFT_RETURN_IF_ERROR(Rename("/weft-data/old", "/weft-moved"));
      return SyncDirectory(synced);
    };
    EXPECT_EQ(FileAfterPowerCuts("/weft-moved", program),
              synced == "/" ? Outcomes{"old"} : (Outcomes{"(none)", "old"}));
  }
}

TEST(PowerCut, SparesAPlantedFileAndNotItsNeighbours) {
  auto program = [](Simulation& sim) {
    WEFT_RETURN_IF_ERROR(MakeDirectory("/weft-data/sub"));
    WEFT_RETURN_IF_ERROR(Unlink("/weft-data/old"));
    return sim.WriteFile("db", "/weft-data/sub/planted", "planted ");
  };
  auto look = [](Simulation& sim) {
    return Look(sim, "/weft-data/sub/planted") + Look(sim, "/weft-data/old");
  };
  EXPECT_THAT(AfterPowerCuts(program, look), ElementsAre("planted (none)", "planted old"));
}

TEST(Disk, FollowsARealFileThatTheTestChangesUntilTheHostChangesIt) {
  const testing::TempDirectory real;
  const std::string path = real.Write("config", "first");
  EXPECT_OK(Simulation(1).Run([&] {
    const File before = *File::Open(path);
    real.Write("config", "the second");
    EXPECT_EQ(ReadFile(path).value(), "the second");
    std::string bytes(5, '?');
    EXPECT_EQ(before.Read(bytes, 0).value(), 5U);
    EXPECT_EQ(bytes, "first");
    const File writer = *File::Open(path, kCreate);
    real.Write("config", "3");
    WEFT_RETURN_IF_ERROR(Stat(path).status());
    WEFT_RETURN_IF_ERROR(writer.Write("T"));
    EXPECT_EQ(ReadFile(path).value(), "The second");
    return absl::OkStatus();
  }));
}

TEST(PowerCut, CanTakeAWriteThatCameAfterASyncBegan) {
  auto program = [](Simulation&) {
    const File file = *File::Open("/weft-data/old", kCreate);
    bool synced = false;
    return All(
        [&] {
          return file.Sync().ok() ? synced = true, absl::OkStatus() : absl::InternalError("sync");
        },
        [&] {
          WEFT_RETURN_IF_ERROR(Sleep(absl::Microseconds(200)));
          WEFT_RETURN_IF_ERROR(file.Write("new", 0));
          // Only a write that ended before the sync did is left to chance.
          return synced ? file.Sync() : absl::OkStatus();
        });
  };
  EXPECT_THAT(FileAfterPowerCuts("/weft-data/old", program), ElementsAre("new", "old"));
}

TEST(PowerCut, SparesWhatWasWrittenWithODsync) {
  auto program = [](Simulation&) {
    return File::Open("/weft-data/old", {.flags = O_WRONLY | O_DSYNC})->Write("newer");
  };
  EXPECT_THAT(FileAfterPowerCuts("/weft-data/old", program), ElementsAre("newer"));
}

TEST(PowerCut, CanTakeWhatAFailedSyncDidNotWriteThoughARetrySucceeded) {
  Outcomes cached;
  auto program = [&](Simulation& sim) {
    const File file = *File::Open("/weft-data/old", kCreate);
    const File other = *File::Open("/weft-data/old");
    WEFT_RETURN_IF_ERROR(file.Write("new"));
    sim.FailFiles("db", {.call = "sync"});
    EXPECT_EQ(ErrnoIn(file.Sync()), EIO);
    sim.MendFiles("db");
    cached.insert(Look(sim, "/weft-data/old"));
    EXPECT_EQ(ErrnoIn(other.Sync()), EIO);
    return file.Sync();
  };
  EXPECT_THAT(FileAfterPowerCuts("/weft-data/old", program), ElementsAre("new", "old"));
  EXPECT_THAT(cached, ElementsAre("new", "old"));
}

TEST(Kill, KeepsThePageCacheAndFreesTheLocks) {
  ForSeeds(50, [](Simulation& sim) {
    sim.AddHost("db", [] {
      const File file = *File::Open("/weft-log", {.flags = O_WRONLY | O_CREAT | O_APPEND});
      WEFT_RETURN_IF_ERROR(file.TryLock());
      WEFT_RETURN_IF_ERROR(file.Write("x"));
      return testing::Forever();
    });
    return sim.Run([&] {
      sim.Kill("db");
      sim.Restart("db");
      WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(1)));
      EXPECT_EQ(Look(sim, "/weft-log"), "xx");
      return absl::OkStatus();
    });
  });
}

// With a cut before each of its calls in turn: plain, streamed, copied, and without O_TMPFILE.
TEST(ReplaceFile, LeavesTheOldOrTheNewInFullWhereverThePowerIsCut) {
  const std::string fresh = testing::Pattern(5000);
  for (const int way : {0, 1, 2, 3}) {
    Outcomes midway;
    for (uint64_t call = 1, finished = 0; finished == 0; ++call) {
      ForSeeds(testing::kSanitized ? 5 : 40, [&](Simulation& sim) {
        auto in_pieces = [&](const File& file) {
          WEFT_RETURN_IF_ERROR(file.Write(fresh.substr(0, 100)));
          return file.Write(fresh.substr(100));
        };
        bool done = false;
        sim.AddHost("db", [&] {
          sim.CrashAtFileCall("db", call);
          const absl::Status status = way == 1   ? ReplaceFile("/weft-data/old", in_pieces)
                                      : way == 2 ? CopyFile("/weft-data/source", "/weft-data/old")
                                                 : ReplaceFile("/weft-data/old", fresh);
          done = status.ok();
          return status;
        });
        if (way == 3) sim.FailFiles("db", {.call = "open", .path = "old", .error = ENOTSUP});
        WEFT_RETURN_IF_ERROR(sim.WriteFile("db", "/weft-data/old", "old"));
        WEFT_RETURN_IF_ERROR(sim.WriteFile("db", "/weft-data/source", fresh));
        WEFT_RETURN_IF_ERROR(sim.Run([&] { return sim.Crash("db"), absl::OkStatus(); }));
        const std::string found = Look(sim, "/weft-data/old");
        done ? void(++finished) : void(midway.insert(found));
        return found == fresh || (found == "old" && !done)
                   ? absl::OkStatus()
                   : absl::DataLossError(found.substr(0, 20));
      });
      ASSERT_LT(call, 50U);
    }
    EXPECT_EQ(midway, (Outcomes{"old", fresh})) << way;
  }
}

TEST(ReplaceFile, HoldsUnderAMixOfFaults) {
  ForSeeds(testing::kSanitized ? 30 : 1000, [](Simulation& sim) {
    auto version = [](size_t number) { return std::string(600 + number, 'v'); };
    size_t acknowledged = 0;
    sim.AddHost("db", [&]() -> absl::Status {
      WEFT_ASSIGN_OR_RETURN(const std::string found, ReadFile("/weft-state"));
      EXPECT_TRUE(found == version(acknowledged) || found == version(acknowledged + 1))
          << found.size();
      for (;; ++acknowledged) {
        WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(200)));
        WEFT_RETURN_IF_ERROR(ReplaceFile("/weft-state", version(acknowledged + 1)));
      }
    });
    WEFT_RETURN_IF_ERROR(sim.WriteFile("db", "/weft-state", version(0)));
    return sim.Run([&] { return sim.WithFaults([] { return Sleep(absl::Seconds(3)); }); });
  });
}

TEST(ReplaceFile, MeetsAFaultRuleForItsPathAtEveryStep) {
  for (const char* call : {"open", "stat", "write", "chmod", "sync", "link", "rename"}) {
    Simulation sim(1);
    EXPECT_OK(sim.WriteFile("test", "/weft-data/snap", "old"));
    sim.FailFiles("test", {.call = call, .path = "data/snap", .error = ENOSPC});
    EXPECT_EQ(ErrnoIn(sim.Run([] { return ReplaceFile("/weft-data/snap", "new"); })), ENOSPC)
        << call;
    EXPECT_EQ(sim.ReadFile("test", "/weft-data/snap").value(), "old");
    EXPECT_EQ(sim.ListDirectory("test", "/weft-data")->size(), 1U);
  }
}

TEST(Disk, ShowsRealFilesAndNeverWritesThemOrSharesItsOwn) {
  const testing::TempDirectory real;
  const std::string contents = testing::Pattern(10'000);
  const std::string fixture = real.Write("fixture", contents);
  const std::string doomed = real.Write("doomed", "here");
  Simulation sim(1);
  sim.AddHost("db", [&] {
    const File file = *File::Open(fixture, kCreate);
    WEFT_RETURN_IF_ERROR(file.Write("changed", 4090));
    WEFT_RETURN_IF_ERROR(file.Truncate(9000));
    WEFT_RETURN_IF_ERROR(file.Truncate(9500));
    WEFT_RETURN_IF_ERROR(file.Sync());
    return Rename(doomed, real / "moved");
  });
  EXPECT_OK(sim.Run([&] {
    EXPECT_TRUE(ReadFile(fixture).value() == contents);
    EXPECT_EQ(ErrnoIn(Stat(real / "moved")), ENOENT);
    EXPECT_EQ(ReadFile("/proc/sys/kernel/ostype").value(), "Linux\n");
    return File::Open("/dev/null", {.flags = O_WRONLY})->Write("x");
  }));
  EXPECT_TRUE(Look(sim, fixture) ==
              contents.substr(0, 9000).replace(4090, 7, "changed") + std::string(500, '\0'));
  EXPECT_EQ(Look(sim, doomed) + Look(sim, real / "moved"), "(none)here");
  EXPECT_TRUE(real.Read("fixture") == contents);
  EXPECT_EQ(real.Read("doomed"), "here");
  EXPECT_EQ(FileSystem::Kernel().ListDirectory(real.path())->size(), 2U);
}

TEST(Disk, FillsUpButKeepsWhatWasAllocatedAndGetsBackWhatIsRemoved) {
  auto test = [] {
    const File log = *File::Open("/weft-log", kCreate);
    EXPECT_EQ(ErrnoIn(log.Allocate(0, 1 << 20)), ENOSPC);
    WEFT_RETURN_IF_ERROR(log.Allocate(0, 8192, Growth::kKeepSize));
    File other = *File::Open("/weft-other", kCreate);
    EXPECT_EQ(ErrnoIn(other.Write(std::string(9000, 'x'))), ENOSPC);
    EXPECT_EQ(other.Stat()->size, 8192);
    WEFT_RETURN_IF_ERROR(log.Write(std::string(8192, 'x')));
    WEFT_RETURN_IF_ERROR(Unlink("/weft-other"));
    EXPECT_EQ(ErrnoIn(log.Write("x")), ENOSPC);
    WEFT_RETURN_IF_ERROR(other.Close());
    return log.Write("x", int64_t{1} << 40);
  };
  EXPECT_OK(Simulation(1).Run(test, {.disk = {.capacity = 16384}}));
}

TEST(Disk, CanBeSlowAndACallThatHasBegunIsWaitedFor) {
  Simulation sim(1);
  EXPECT_OK(sim.Run([&] {
    const File file = *File::Open("/weft-log", kCreate);
    sim.SetDisk("test", {.min_latency = absl::Seconds(3), .max_latency = absl::Seconds(3)});
    const Timeout timeout(absl::Seconds(1));
    return file.Sync();
  }));
  EXPECT_EQ(absl::Trunc(sim.Elapsed(), absl::Seconds(1)), absl::Seconds(31));
}

TEST(Disk, RefusesMisalignedDirectIoAndWhatItDoesNotModel) {
  EXPECT_OK(Simulation(1).Run([] {
    const File file = *File::Open("/weft-direct", {.flags = O_RDWR | O_CREAT | O_DIRECT});
    const IoBuffer page(4096, kDirectAlignment);
    EXPECT_THAT(file.Write(page.view().substr(0, 100), 0).message(), HasSubstr("kDirectAlignment"));
    return file.Write(page.view(), 4096);
  }));
  const testing::TempDirectory real;
  ASSERT_EQ(mkfifo((real / "fifo").c_str(), 0600), 0);
  EXPECT_TRUE(absl::IsUnimplemented(Simulation(1).Run(
      [&] { return File::Open(real / "fifo").IgnoreError(), absl::OkStatus(); })));
}

}  // namespace
}  // namespace weft::sim
