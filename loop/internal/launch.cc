#include "weft/loop/internal/launch.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "weft/loop/pipe.h"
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

// What the child does before it becomes the program. Each `int` is 0 or an errno.
class Recipe {
 public:
  Recipe() {
    posix_spawn_file_actions_init(&actions_);
    posix_spawnattr_init(&attributes_);
  }
  Recipe(const Recipe&) = delete;
  ~Recipe() {
    posix_spawnattr_destroy(&attributes_);
    posix_spawn_file_actions_destroy(&actions_);
  }

  int Connect(int number, const Stdio& stdio, Descriptor& parent_end) {
    const bool input = number == STDIN_FILENO;
    switch (stdio.kind) {
      case Stdio::Kind::kInherit:
        return 0;
      case Stdio::Kind::kNull:
        return posix_spawn_file_actions_addopen(&actions_, number, "/dev/null",
                                                input ? O_RDONLY : O_WRONLY, 0);
      case Stdio::Kind::kOutput:
        return posix_spawn_file_actions_adddup2(&actions_, STDOUT_FILENO, number);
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
    int error = posix_spawn_file_actions_addclosefrom_np(&actions_, STDERR_FILENO + 1);
    if (error == 0 && !options.directory.empty()) {
      error = posix_spawn_file_actions_addchdir_np(&actions_, options.directory.c_str());
    }
    if (error != 0) return error;

    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes_, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes_, &signals);
    posix_spawnattr_setflags(&attributes_,
                             POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                 (options.new_process_group ? POSIX_SPAWN_SETPGROUP : 0));
    const std::vector<std::string> environment = EnvironmentFor(options);
    std::array<int, 3> flags{};
    for (size_t i = 0; i < flags.size(); ++i)
      flags[i] = copies_[i] ? fcntl(copies_[i].get(), F_GETFL) : 0;
    SetFlags(flags, ~O_NONBLOCK);
    error =
        posix_spawnp(&pid, options.command[0].c_str(), &actions_, &attributes_,
                     NullTerminated(options.command).data(), NullTerminated(environment).data());
    if (error != 0) SetFlags(flags, ~0);
    return error;
  }

 private:
  void SetFlags(const std::array<int, 3>& flags, int mask) {
    for (size_t i = 0; i < flags.size(); ++i) {
      if (copies_[i]) fcntl(copies_[i].get(), F_SETFL, flags[i] & mask);
    }
  }

  // By way of a copy above 2, which setting up another of the three cannot overwrite.
  int Give(int number, int fd) {
    UniqueFd& copy = copies_[number] = UniqueFd(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    if (!copy) return errno;
    return posix_spawn_file_actions_adddup2(&actions_, copy.get(), number);
  }

  posix_spawn_file_actions_t actions_;
  posix_spawnattr_t attributes_;
  std::array<UniqueFd, 3> copies_;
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
