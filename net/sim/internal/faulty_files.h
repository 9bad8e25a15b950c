// The real file system, behind a host's fault rules.

#ifndef WEFT_NET_SIM_INTERNAL_FAULTY_FILES_H_
#define WEFT_NET_SIM_INTERNAL_FAULTY_FILES_H_

#include <map>
#include <string>
#include <vector>

#include "weft/loop/sim/sim_host.h"
#include "weft/net/sim/simulation.h"
#include "weft/threadpool/file_system.h"

namespace weft::sim::internal {

class FaultyFiles final : public FileSystem {
 public:
  FaultyFiles(SimHost& host, const std::vector<FileFault>& faults) : host_(host), faults_(faults) {}

  Result<FileHandle> Open(std::string_view path, const OpenOptions& options) override;
  int Close(FileHandle file) override;
  IoResult Read(FileHandle file, absl::Span<const iovec> into, int64_t offset) override;
  IoResult Write(FileHandle file, absl::Span<const iovec> from, int64_t offset) override;
  // What is cached differs from run to run.
  std::optional<size_t> TryRead(FileHandle, absl::Span<const iovec>, int64_t) override {
    return std::nullopt;
  }
  int Sync(FileHandle file, SyncMode) override { return Fault("sync", file); }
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
  uint64_t Random() override { return host_.Random(); }
  Result<FileAttributes> GetAttributes(std::string_view path) override {
    return real_.GetAttributes(path);
  }
  int SetAttribute(FileHandle file, const std::string& name,
                   std::optional<std::string_view> value) override {
    return real_.SetAttribute(file, name, value);
  }
  int CheckWritable(std::string_view path) override { return real_.CheckWritable(path); }

 private:
  // The errno that the call is to fail with, or 0.
  int Fault(const char* call, std::string_view path);
  int Fault(const char* call, FileHandle file) { return Fault(call, paths_[file.fd]); }

  SimHost& host_;
  const std::vector<FileFault>& faults_;
  FileSystem& real_ = FileSystem::Kernel();
  std::map<int, std::string> paths_;
};

}  // namespace weft::sim::internal

#endif  // WEFT_NET_SIM_INTERNAL_FAULTY_FILES_H_
