#include "weft/loop/internal/launch.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "weft/loop/pipe.h"
#include "weft/loop/support/block_signals.h"
#include "weft/loop/support/file_limit.h"
#include "weft/loop/unique_fd.h"

namespace weft::internal {
namespace {

bool HasNul(std::string_view text) { return absl::StrContains(text, '\0'); }

// A NUL would cut a string short, and an '=' in a name would set another variable.
bool IsWellFormed(const ProcessOptions& options) {
  auto bad_variable = [](const auto& variable) {
    const auto& [name, value] = variable;
    return name.empty() || HasNul(name) || absl::StrContains(name, '=') ||
           HasNul(value.value_or(""));
  };
  return !options.command.empty() && std::ranges::none_of(options.command, HasNul) &&
         !HasNul(options.directory) && std::ranges::none_of(options.environment, bad_variable) &&
         options.input.kind != Stdio::Kind::kOutput && options.output.kind != Stdio::Kind::kOutput;
}

// The inherited name stays if it is true, as it may be a shorter one through links.
std::string WorkingDirectory(const ProcessOptions& options, const std::string& inherited) {
  const std::string directory = options.directory.empty() ? "." : options.directory;
  std::error_code ignored;
  if (std::filesystem::equivalent(inherited, directory, ignored)) return inherited;
  return std::filesystem::canonical(directory, ignored);
}

std::vector<std::string> EnvironmentFor(const ProcessOptions& options) {
  std::vector<std::string> entries;
  for (char** entry = environ; options.inherit_environment && entry && *entry; ++entry) {
    const std::string text = *entry;
    if (options.environment.contains(text.substr(0, text.find('=')))) continue;
    entries.push_back(text.starts_with("PWD=") ? "PWD=" + WorkingDirectory(options, text.substr(4))
                                               : text);
  }
  for (const auto& [name, value] : options.environment) {
    if (value) entries.push_back(name + "=" + *value);
  }
  return entries;
}

std::vector<char*> NullTerminated(const std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(),
                         [](const std::string& text) { return const_cast<char*>(text.c_str()); });
  return pointers;
}

// Where execvp would look for `name`.
std::vector<std::string> Candidates(const std::string& name) {
  if (name.empty() || absl::StrContains(name, '/')) return {name};
  const char* const path = std::getenv("PATH");
  std::vector<std::string> candidates = absl::StrSplit(path ? path : "/bin:/usr/bin", ':');
  for (std::string& each : candidates) absl::StrAppend(&each, each.empty() ? "" : "/", name);
  return candidates;
}

// What the child does before it becomes the program. Each `int` is 0 or an errno. It does not use
// posix_spawn, which cannot give a child another limit on open files.
class Recipe {
 public:
  int Connect(int number, const Stdio& stdio, Descriptor& parent_end) {
    const bool input = number == STDIN_FILENO;
    switch (stdio.kind) {
      case Stdio::Kind::kInherit:
        return 0;
      case Stdio::Kind::kNull: {
        const UniqueFd null(open("/dev/null", (input ? O_RDONLY : O_WRONLY) | O_CLOEXEC));
        return null ? Give(number, null.get()) : errno;
      }
      case Stdio::Kind::kOutput:
        errors_to_output_ = true;
        return 0;
      case Stdio::Kind::kFd:
        return Give(number, stdio.fd);
      case Stdio::Kind::kPipe:
        break;
    }
    Result<Pipe> pipe = OpenPipe();
    if (!pipe.ok()) return pipe.error();
    parent_end = std::move(input ? pipe->write_end : pipe->read_end);
    return Give(number, (input ? pipe->read_end : pipe->write_end).fd());
  }

  int Run(const ProcessOptions& options, pid_t& pid) {
    const std::vector<std::string> environment = EnvironmentFor(options);
    const std::vector<std::string> candidates = Candidates(options.command[0]);
    paths_ = NullTerminated(candidates);
    arguments_ = NullTerminated(options.command);
    environment_ = NullTerminated(environment);
    std::array<int, 3> flags{};
    for (size_t i = 0; i < flags.size(); ++i)
      flags[i] = copies_[i] ? fcntl(copies_[i].get(), F_GETFL) : 0;
    SetFlags(flags, ~O_NONBLOCK);
    const int error = Fork(options, pid);
    if (error != 0) SetFlags(flags, ~0);
    return error;
  }

 private:
  int Fork(const ProcessOptions& options, pid_t& pid) {
    // For the child's errno. Under TSan and qemu vfork is a fork, so memory is not shared.
    Result<Pipe> report = OpenPipe();
    if (!report.ok()) return report.error();
    UniqueFd report_end(fcntl(report->write_end.fd(), F_DUPFD_CLOEXEC, kReportFd));
    if (!report_end) return errno;
    report->write_end = {};
    sigset_t all;
    sigfillset(&all);
    const support::BlockSignals blocked(all);  // A handler must not run in the child.
    volatile bool shares_memory = false;
    // NOLINTBEGIN(*-vfork, *.Vfork, bugprone-unsafe-functions): it makes only system calls.
    const pid_t child = vfork();
    if (child == 0) {
      shares_memory = true;
      int report_fd = report_end.get();
      const int error = Become(options, report_fd);
      std::ignore = write(report_fd, &error, sizeof error);
      _exit(127);
    }
    // NOLINTEND(*-vfork, *.Vfork, bugprone-unsafe-functions)
    if (child < 0) return errno;
    report_end = {};
    pollfd ended{.fd = report->read_end.fd(), .events = POLLIN};
    if (!shares_memory) TEMP_FAILURE_RETRY(poll(&ended, 1, -1));
    int error = 0;
    if (read(ended.fd, &error, sizeof error) > 0) waitpid(child, nullptr, 0);
    pid = child;
    return error;
  }

  // In the child, which shares its parent's memory. It returns only if it fails.
  [[gnu::noinline]] int Become(const ProcessOptions& options, int& report_fd) const {
    const struct sigaction usual{};
    for (int signal = 1; signal < NSIG; ++signal) sigaction(signal, &usual, nullptr);
    if (options.new_process_group && setpgid(0, 0) != 0) return errno;
    for (int number = 0; number < 3; ++number) {
      if (copies_[number] && dup2(copies_[number].get(), number) < 0) return errno;
    }
    if (errors_to_output_ && dup2(STDOUT_FILENO, STDERR_FILENO) < 0) return errno;
    if (report_fd != kReportFd && dup3(report_fd, kReportFd, O_CLOEXEC) < 0) return errno;
    report_fd = kReportFd;
    closefrom(kReportFd + 1);
    if (!options.directory.empty() && chdir(options.directory.c_str()) != 0) return errno;
    setrlimit(RLIMIT_NOFILE, &files_);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    bool denied = false;
    for (char* const* path = paths_.data(); *path != nullptr; ++path) {
      execve(*path, arguments_.data(), environment_.data());
      denied = denied || errno == EACCES;
      if (errno != EACCES && errno != ENOENT && errno != ENOTDIR) return errno;
    }
    return denied ? EACCES : errno;
  }

  void SetFlags(const std::array<int, 3>& flags, int mask) {
    for (size_t i = 0; i < flags.size(); ++i) {
      if (copies_[i]) fcntl(copies_[i].get(), F_SETFL, flags[i] & mask);
    }
  }

  // By way of a copy above 2, which setting up another of the three cannot overwrite.
  int Give(int number, int fd) {
    UniqueFd& copy = copies_[number] = UniqueFd(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    return copy ? 0 : errno;
  }

  static constexpr int kReportFd = STDERR_FILENO + 1;

  std::array<UniqueFd, 3> copies_;
  bool errors_to_output_ = false;
  const rlimit files_ = support::FileLimitForChildren();
  std::vector<char*> paths_;
  std::vector<char*> arguments_;
  std::vector<char*> environment_;
};

}  // namespace

Result<Launched> Launch(const ProcessOptions& options) {
  if (!IsWellFormed(options)) return Errno{EINVAL};
  Launched child;
  Recipe recipe;
  int number = 0;
  for (const Stdio& stdio : {options.input, options.output, options.errors}) {
    if (const int error = recipe.Connect(number, stdio, child.pipes[number])) return Errno{error};
    ++number;
  }
  if (const int error = recipe.Run(options, child.pid)) return Errno{error};
  return child;
}

}  // namespace weft::internal
