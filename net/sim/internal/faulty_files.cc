#include "weft/net/sim/internal/faulty_files.h"

#include "absl/strings/match.h"

namespace weft::sim::internal {

int FaultyFiles::Fault(const char* call, std::string_view path) {
  if (host_.crashed()) return ECANCELED;
  for (const FileFault& fault : faults_) {
    if ((fault.call.empty() || fault.call == call) && absl::StrContains(path, fault.path) &&
        host_.world().Chance(fault.probability)) {
      host_.world().Record(host_.machine(), "file fault", fault.error);
      return fault.error;
    }
  }
  return 0;
}

Result<FileHandle> FaultyFiles::Open(std::string_view path, const OpenOptions& options) {
  if (const int error = Fault("open", path)) return Errno{error};
  Result<FileHandle> file = real_.Open(path, options);
  if (file.ok()) paths_[file->fd] = path;
  return file;
}

// The descriptor goes whatever happens, as in the kernel.
int FaultyFiles::Close(FileHandle file) {
  const int fault = Fault("close", file);
  paths_.erase(file.fd);
  const int error = real_.Close(file);
  return fault != 0 ? fault : error;
}

IoResult FaultyFiles::Read(FileHandle file, absl::Span<const iovec> into, int64_t offset) {
  const int error = Fault("read", file);
  return error != 0 ? Errno{error} : real_.Read(file, into, offset);
}

IoResult FaultyFiles::Write(FileHandle file, absl::Span<const iovec> from, int64_t offset) {
  const int error = Fault("write", file);
  return error != 0 ? Errno{error} : real_.Write(file, from, offset);
}

int FaultyFiles::Truncate(FileHandle file, int64_t size) {
  const int error = Fault("truncate", file);
  return error != 0 ? error : real_.Truncate(file, size);
}

int FaultyFiles::SetPermissions(FileHandle file, mode_t permissions) {
  const int error = Fault("chmod", file);
  return error != 0 ? error : real_.SetPermissions(file, permissions);
}

int FaultyFiles::SetOwner(FileHandle file, uid_t user, gid_t group) {
  const int error = Fault("chmod", file);
  return error != 0 ? error : real_.SetOwner(file, user, group);
}

Result<FileInfo> FaultyFiles::Stat(FileHandle file) {
  const int error = Fault("stat", file);
  return error != 0 ? Errno{error} : real_.Stat(file);
}

Result<FileInfo> FaultyFiles::Stat(std::string_view path, Symlinks symlinks) {
  const int error = Fault("stat", path);
  return error != 0 ? Errno{error} : real_.Stat(path, symlinks);
}

int FaultyFiles::Rename(std::string_view from, std::string_view to) {
  const int error = Fault("rename", to);
  return error != 0 ? error : real_.Rename(from, to);
}

int FaultyFiles::Unlink(std::string_view path) {
  const int error = Fault("unlink", path);
  return error != 0 ? error : real_.Unlink(path);
}

int FaultyFiles::MakeDirectory(std::string_view path, mode_t mode) {
  const int error = Fault("mkdir", path);
  return error != 0 ? error : real_.MakeDirectory(path, mode);
}

int FaultyFiles::RemoveDirectory(std::string_view path) {
  const int error = Fault("rmdir", path);
  return error != 0 ? error : real_.RemoveDirectory(path);
}

int FaultyFiles::Symlink(std::string_view target, std::string_view link) {
  const int error = Fault("symlink", link);
  return error != 0 ? error : real_.Symlink(target, link);
}

Result<std::string> FaultyFiles::ReadLink(std::string_view path) {
  const int error = Fault("readlink", path);
  return error != 0 ? Errno{error} : real_.ReadLink(path);
}

Result<std::string> FaultyFiles::RealPath(std::string_view path) {
  const int error = Fault("stat", path);
  return error != 0 ? Errno{error} : real_.RealPath(path);
}

Result<std::vector<DirectoryEntry>> FaultyFiles::ListDirectory(std::string_view path) {
  const int error = Fault("list", path);
  return error != 0 ? Errno{error} : real_.ListDirectory(path);
}

}  // namespace weft::sim::internal
