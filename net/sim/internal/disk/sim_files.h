// A simulated process's view of its disk. Each call takes time, may be meddled with, and is traced.

#ifndef WEFT_NET_SIM_INTERNAL_DISK_SIM_FILES_H_
#define WEFT_NET_SIM_INTERNAL_DISK_SIM_FILES_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "weft/loop/sim/sim_host.h"
#include "weft/net/sim/internal/disk/open_file.h"
#include "weft/threadpool/file_system.h"

namespace weft::sim::internal {

class SimPool;

// A call that is about to be made.
struct FileCall {
  bool Touches(std::string_view part) const;

  const char* name;  // As in FileFault.
  Label path;
  std::string_view other_path;  // The one that a file was opened by.
};

// By a number of their owner's. Each returns the errno that the call is to fail with, or 0, and may
// end the process.
using FileHooks = std::map<uint64_t, std::function<int(const FileCall&)>>;

class SimFiles final : public FileSystem {
 public:
  SimFiles(SimHost& host, SimPool& pool, Disk& disk, const FileHooks& hooks)
      : host_(host), pool_(pool), disk_(disk), hooks_(hooks) {}

  // When the process dies.
  void CloseAll();

  bool Start(FileOperation& operation) override;
  Result<FileHandle> Open(std::string_view path, const OpenOptions& options) override;
  int Close(FileHandle file) override;
  IoResult Read(FileHandle file, absl::Span<const iovec> into, int64_t offset) override;
  IoResult Write(FileHandle file, absl::Span<const iovec> from, int64_t offset) override;
  // Every read waits, as any might.
  std::optional<size_t> TryRead(FileHandle, absl::Span<const iovec>, int64_t) override {
    return std::nullopt;
  }
  int Sync(FileHandle file, SyncMode mode) override;
  int Truncate(FileHandle file, int64_t size) override;
  int SetPermissions(FileHandle file, mode_t permissions) override;
  int SetOwner(FileHandle file, uid_t user, gid_t group) override;
  Result<FileInfo> Stat(FileHandle file) override;
  Result<FileInfo> Stat(std::string_view path, Symlinks symlinks) override;
  int Rename(std::string_view from, std::string_view to) override;
  int Unlink(std::string_view path) override;
  int MakeDirectory(std::string_view path, mode_t mode) override;
  int RemoveDirectory(std::string_view path) override;
  int Symlink(std::string_view target, std::string_view link) override;
  Result<std::string> ReadLink(std::string_view path) override;
  Result<std::string> RealPath(std::string_view path) override;
  Result<std::vector<DirectoryEntry>> ListDirectory(std::string_view path) override;
  uint64_t Random() override { return host_.world().choices().Bits(Concern::kDisk); }
  int TryLock(FileHandle file, LockMode mode) override;
  int Allocate(FileHandle file, int64_t offset, int64_t size, Growth growth) override;
  Result<FileHandle> OpenUnnamed(std::string_view path, mode_t mode) override;
  int Link(FileHandle unnamed, std::string_view path) override;
  Result<FileAttributes> GetAttributes(std::string_view path) override;
  int SetAttribute(FileHandle file, const std::string& name,
                   std::optional<std::string_view> value) override;
  int CheckWritable(std::string_view path) override;

 private:
  // Asks the hooks, and takes the call's time. Returns the errno that it fails with, or 0.
  int Await(const FileCall& call);
  // `act` makes the call, unless a fault comes first. `on_fault` is then told.
  template <typename Act, typename OnFault>
  auto Make(const FileCall& call, Act act, OnFault on_fault) -> decltype(act());
  template <typename Act>
  auto OnPath(const char* name, std::string_view path, Act act) -> decltype(act());
  template <typename Act>
  auto OnFile(const char* name, FileHandle handle, Act act)
      -> decltype(act(std::declval<OpenFile&>()));
  std::shared_ptr<OpenFile> Find(FileHandle handle) const;
  FileHandle Add(std::shared_ptr<OpenFile> file);
  int Create(std::string_view path, const std::shared_ptr<Inode>& inode);

  SimHost& host_;
  SimPool& pool_;
  Disk& disk_;
  const FileHooks& hooks_;
  std::map<int, std::shared_ptr<OpenFile>> open_;
  // Far from any real descriptor, and from the sockets'.
  int next_fd_ = 3 << 29;
};

}  // namespace weft::sim::internal

#endif  // WEFT_NET_SIM_INTERNAL_DISK_SIM_FILES_H_
