#include "weft/net/sim/simulation.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/loop/instant.h"
#include "weft/net/sim/internal/engine.h"
#include "weft/net/sim/internal/mixer.h"
#include "weft/queue/require.h"

namespace weft::sim {
namespace {

using internal::Engine;
using internal::FileCall;
using internal::Node;

// Records a fault that the test asks for. Returns false if this run leaves it out.
bool Admit(Engine& engine, const Node& node, std::string_view what) {
  const std::optional<std::string> name = engine.faults().NextScripted();
  if (name) engine.faults().Add(*name, node.machine(), what);
  return name.has_value();
}

Node& Mortal(Engine& engine, std::string_view host) {
  WEFT_REQUIRE(host != internal::kTestHost, "the test's own host cannot crash, be killed or pause");
  return engine.Get(host);
}

bool IsProbability(double value) { return value >= 0 && value <= 1; }

void RequireValid(const Link& link) {
  WEFT_REQUIRE(link.min_latency >= absl::ZeroDuration() && IsProbability(link.loss) &&
                   IsProbability(link.duplication),
               "a link's latency is not negative, and its chances are from 0 to 1");
}

void RequireValid(const DiskOptions& disk) {
  WEFT_REQUIRE(disk.capacity >= 0 && disk.min_latency >= absl::ZeroDuration(),
               "a disk's capacity and latency are not negative");
}

}  // namespace

Simulation::Simulation(uint64_t seed, const Options& options)
    : Simulation(std::make_unique<Engine>(internal::Scenario{seed}, options)) {}

Simulation::Simulation(std::unique_ptr<Engine> engine) : engine_(std::move(engine)) {}

Simulation::~Simulation() {
  if (!engine_->AnyRunning()) return;
  // Fibers that even a crash could not end, as in a deadlock of mutexes, cannot be destroyed.
  static constinit std::mutex mutex;
  static absl::NoDestructor<std::vector<std::unique_ptr<Engine>>> stuck;
  const std::lock_guard lock(mutex);
  stuck->push_back(std::move(engine_));
}

uint64_t Simulation::seed() const { return engine_->scenario().seed; }

void Simulation::AddHost(std::string_view name, std::function<absl::Status()> main,
                         HostOptions options) {
  RequireValid(options.disk);
  engine_->Add(name, std::move(main), std::move(options));
}

absl::Status Simulation::Run(absl::FunctionRef<absl::Status()> test, HostOptions options) {
  RequireValid(options.disk);
  auto after_head_start = [test] {
    WEFT_RETURN_IF_ERROR(Sleep(internal::kHeadStart));
    return test();
  };
  return engine_->Run(after_head_start, std::move(options));
}

absl::Status Simulation::RunWithFaults(absl::FunctionRef<absl::Status()> work,
                                       absl::FunctionRef<absl::Status()> check, const FaultMix& mix,
                                       HostOptions options) {
  RequireValid(options.disk);
  auto test = [&] {
    WEFT_RETURN_IF_ERROR(WithFaults(work, mix));
    return check();
  };
  return engine_->Run(test, std::move(options));
}

absl::Status Simulation::WithFaults(absl::FunctionRef<absl::Status()> work, const FaultMix& mix) {
  const auto mixer = std::make_shared<internal::Mixer>(*engine_, mix);
  WEFT_RETURN_IF_ERROR(mixer->Begin());
  {
    const absl::Cleanup heal = [&] { mixer->Heal(); };
    WEFT_RETURN_IF_ERROR(work());
    mixer->MaybeCutAllPower();
  }
  return Sleep(internal::kHeadStart);
}

void Simulation::Partition(std::string_view a, std::string_view b) {
  const Node& first = engine_->Get(a);
  const Node& second = engine_->Get(b);
  if (!Admit(*engine_, first, absl::StrCat("partitioned from ", b))) return;
  engine_->world().SetCut(first.machine(), second.machine(), true);
  engine_->world().SetCut(second.machine(), first.machine(), true);
}

void Simulation::PartitionOneWay(std::string_view from, std::string_view to) {
  const Node& sender = engine_->Get(from);
  const Node& receiver = engine_->Get(to);
  if (Admit(*engine_, sender, absl::StrCat("cannot send to ", to)))
    engine_->world().SetCut(sender.machine(), receiver.machine(), true);
}

void Simulation::Heal(std::string_view a, std::string_view b) {
  const Machine& first = engine_->Get(a).machine();
  const Machine& second = engine_->Get(b).machine();
  const bool out = engine_->world().SetCut(first, second, false);
  if (engine_->world().SetCut(second, first, false) || out)
    engine_->world().Note(first, absl::StrCat("healed with ", b));
}

void Simulation::SetLink(std::string_view a, std::string_view b, const Link& link) {
  RequireValid(link);
  const Node& first = engine_->Get(a);
  const Node& second = engine_->Get(b);

  if (Admit(*engine_, first,
            absl::StrCat("the link with ", b, " takes up to ",
                         std::max(link.min_latency, link.max_latency), ", and loses ",
                         link.loss * 100, "% of datagrams")))
    engine_->world().SetLink(first.machine(), second.machine(), link);
}

void Simulation::ResetConnections(std::string_view a, std::string_view b) {
  const Node& first = engine_->Get(a);
  const Node& second = engine_->Get(b);
  if (Admit(*engine_, first, absl::StrCat("connections with ", b, " are reset")))
    engine_->world().ResetConnections(first.machine(), second.machine());
}

void Simulation::Crash(std::string_view host) {
  Node& node = Mortal(*engine_, host);
  if (Admit(*engine_, node, "power cut"))
    engine_->faults().AddDetails(node.machine(), node.CutPower());
}

void Simulation::CrashAtFileCall(std::string_view host, uint64_t count) {
  Node& node = Mortal(*engine_, host);
  WEFT_REQUIRE(count > 0, "file calls are counted from 1");
  const std::optional<std::string> name = engine_->faults().NextScripted();
  if (!name) return;
  engine_->AddFileHook(node, [&faults = engine_->faults(), &node, count,
                              name = *name](const FileCall& call) mutable {
    if (count == 0) return 0;
    if (--count > 0) return 0;
    faults.Add(name, node.machine(), absl::StrCat("power cut before ", call.name, " ", *call.path));
    faults.AddDetails(node.machine(), node.CutPower());
    return 0;
  });
}

void Simulation::Kill(std::string_view host) {
  Node& node = Mortal(*engine_, host);
  if (Admit(*engine_, node, "killed")) node.Kill();
}

void Simulation::Restart(std::string_view host) {
  Node& node = Mortal(*engine_, host);
  const std::optional<std::string> name = engine_->faults().NextScripted();
  if (node.boot() != nullptr && !node.dead()) {
    if (!name && node.alive()) return;
    if (name) {
      engine_->faults().Add(*name, node.machine(), "power cut and restart");
      engine_->faults().AddDetails(node.machine(), node.CutPower());
    } else {
      node.Kill();
    }
  }
  node.StartAfter({});
}

void Simulation::Pause(std::string_view host) {
  Node& node = Mortal(*engine_, host);
  if (Admit(*engine_, node, "paused")) node.SetPaused(true);
}

void Simulation::Resume(std::string_view host) {
  Node& node = engine_->Get(host);
  if (node.paused()) engine_->world().Note(node.machine(), "resumed");
  node.SetPaused(false);
}

void Simulation::JumpClock(std::string_view host, absl::Duration by) {
  const Node& node = engine_->Get(host);
  if (Admit(*engine_, node, absl::StrCat("the wall clock jumps by ", by)))
    node.machine().AdjustClock(engine_->world().now(), by, node.machine().clock_rate);
}

void Simulation::SkewClock(std::string_view host, double rate) {
  WEFT_REQUIRE(std::isfinite(rate) && rate >= 0, "a clock's rate is finite, and not negative");
  const Node& node = engine_->Get(host);
  if (Admit(*engine_, node, absl::StrCat("the wall clock runs at a rate of ", rate)))
    node.machine().AdjustClock(engine_->world().now(), {}, rate);
}

void Simulation::FailFiles(std::string_view host, FileFault fault) {
  constexpr std::string_view kCalls[] = {"",      "open",     "read",    "write",    "sync",
                                         "close", "truncate", "stat",    "rename",   "unlink",
                                         "mkdir", "rmdir",    "symlink", "readlink", "list",
                                         "chmod", "link",     "lock",    "allocate"};
  WEFT_REQUIRE(std::ranges::count(kCalls, fault.call) == 1,
               absl::StrCat("there is no file call named ", fault.call).c_str());
  WEFT_REQUIRE(fault.error > 0, "a file fault has an errno");
  Node& node = engine_->Get(host);
  if (!Admit(*engine_, node,
             absl::StrCat(fault.call.empty() ? "any file call" : fault.call,
                          fault.path.empty() ? "" : " of ", fault.path,
                          fault.probability < 1 ? " may fail with " : " fails with ",
                          NameOfError(fault.error))))
    return;
  auto hook = [&choices = engine_->world().choices(),
               fault = std::move(fault)](const FileCall& call) {
    const std::string_view name = call.name;
    const bool matches =
        (fault.call.empty() ? name != "unlock" : name == fault.call) && call.Touches(fault.path);
    return matches && choices.Chance(Concern::kDisk, fault.probability) ? fault.error : 0;
  };
  node.program().rules.push_back(engine_->AddFileHook(node, std::move(hook)));
}

void Simulation::MendFiles(std::string_view host) {
  internal::Program& program = engine_->Get(host).program();
  for (const uint64_t rule : std::exchange(program.rules, {})) program.file_hooks.erase(rule);
}

void Simulation::SetDisk(std::string_view host, const DiskOptions& disk) {
  RequireValid(disk);
  Node& node = engine_->Get(host);
  if (Admit(*engine_, node,
            absl::StrCat("the disk holds ", disk.capacity, " bytes, and a call takes up to ",
                         std::max(disk.min_latency, disk.max_latency))))
    node.program().disk.options() = disk;
}

absl::StatusOr<std::string> Simulation::ReadFile(std::string_view host,
                                                 std::string_view path) const {
  Result<std::string> bytes = engine_->Get(host).program().disk.ReadFile(path);
  if (!bytes.ok()) return ErrnoStatus(bytes.error(), "read", absl::StrCat(host, ":", path));
  return *std::move(bytes);
}

absl::StatusOr<std::vector<DirectoryEntry>> Simulation::ListDirectory(std::string_view host,
                                                                      std::string_view path) const {
  Result<std::vector<DirectoryEntry>> entries = engine_->Get(host).program().disk.List(path);
  if (!entries.ok()) return ErrnoStatus(entries.error(), "list", absl::StrCat(host, ":", path));
  return *std::move(entries);
}

absl::Status Simulation::WriteFile(std::string_view host, std::string_view path,
                                   std::string_view contents) {
  return ErrnoStatus(engine_->Get(host).program().disk.Plant(path, contents), "write",
                     absl::StrCat(host, ":", path));
}

uint64_t Simulation::Random(uint64_t bound) {
  return engine_->world().choices().Below(Concern::kTest, bound);
}

SocketAddress Simulation::AddressOf(std::string_view host, uint16_t port) const {
  return WithPort(engine_->Get(host).machine().v4, port);
}

size_t Simulation::OpenSockets(std::string_view host) const {
  const internal::Boot* const boot = engine_->Get(host).boot();
  return boot != nullptr ? boot->host().open_sockets() : 0;
}

bool Simulation::IsUp(std::string_view host) const { return engine_->Get(host).alive(); }
size_t Simulation::Starts(std::string_view host) const { return engine_->Get(host).starts(); }

size_t Simulation::ExcusedExits() const {
  size_t count = 0;
  for (const Node& node : engine_->nodes()) count += node.excused();
  return count;
}

absl::Duration Simulation::Elapsed() const { return engine_->world().now() - Instant(); }
void Simulation::MustReach(std::string_view state) { engine_->states().emplace(state, false); }
std::string Simulation::Trace() const { return engine_->world().trace().Text(); }
std::string Simulation::Timeline() const { return engine_->world().trace().Timeline(); }

}  // namespace weft::sim
