#include "weft/threadpool/internal/inherit.h"

#include <sys/stat.h>

#include <string>
#include <utility>

namespace weft::internal {
namespace {

constexpr char kAcl[] = "system.posix_acl_access";
constexpr auto kSameUser = static_cast<uid_t>(-1);
constexpr auto kSameGroup = static_cast<gid_t>(-1);

FileAttributes AttributesFor(const FileTraits* old, const FileTraits* source) {
  FileAttributes attributes = old != nullptr ? old->attributes : FileAttributes();
  // These vouch for the old contents. Writing in place would void them too.
  for (const char* name : {"security.capability", "security.evm", "security.ima"})
    attributes.erase(name);
  if (source == nullptr) return attributes;
  // A security label belongs to the place, not to the contents.
  for (const auto& [name, value] : source->attributes) {
    if (name == kAcl) attributes.emplace(name, value);
    if (name.starts_with("user.")) attributes[name] = value;
  }
  return attributes;
}

// For when the group is not the one that `permissions` were meant for. It gets only what everyone
// does, and what it `had`.
mode_t ForAnotherGroup(mode_t permissions, mode_t had = 0) {
  return permissions & ~(S_ISGID | (S_IRWXG & ~(permissions << 3 | had)));
}

// An ACL is somebody's decision about this very file, and its mask is among the permissions.
mode_t PermissionsFor(const FileTraits& old, const FileTraits* source) {
  if (source == nullptr || old.attributes.contains(kAcl)) return old.info.permissions;
  const mode_t permissions = source->info.permissions & 0777;
  return source->info.group == old.info.group ? permissions
                                              : ForAnotherGroup(permissions, old.info.permissions);
}

// Permissions that give nobody more than the ACL did. With it, the group's bits were only its mask.
mode_t WithoutAcl(mode_t permissions, std::string_view acl) {
  constexpr size_t kHeader = 4;
  constexpr size_t kEntry =
      8;  // Little-endian: a tag and permissions of two bytes each, and an id.
  constexpr char kNamedUser = 2, kOwningGroup = 4, kNamedGroup = 8;
  const mode_t mask = permissions >> 3 & 7;
  for (size_t at = kHeader; at + kEntry <= acl.size(); at += kEntry) {
    const mode_t denied = ~(acl[at + 2] & mask) & 7;
    if (acl[at] == kOwningGroup) permissions &= ~(denied << 3);
    if (acl[at] == kNamedUser || acl[at] == kNamedGroup) permissions &= ~(denied << 3 | denied);
  }
  return permissions;
}

bool IsNotAllowed(int error) { return error == EPERM || error == EACCES || error == ENOTSUP; }

}  // namespace

Result<FileTraits> TraitsOf(FileSystem& files, std::string_view path,
                            const Result<FileInfo>& info) {
  if (!info.ok()) return Errno{info.error()};
  if (info->type != FileType::kRegular)
    return Errno{info->type == FileType::kDirectory ? EISDIR : EINVAL};
  Result<FileAttributes> attributes = files.GetAttributes(path);
  if (!attributes.ok()) return Errno{attributes.error()};
  return FileTraits{*info, *std::move(attributes)};
}

int Inherit(FileSystem& files, FileHandle file, const FileTraits* old, const FileTraits* source) {
  FileAttributes attributes = AttributesFor(old, source);
  if (old == nullptr && attributes.empty()) return 0;
  mode_t permissions = 0;
  if (old != nullptr) {
    permissions = PermissionsFor(*old, source);
    if (files.SetOwner(file, kSameUser, old->info.group) != 0)
      permissions = ForAnotherGroup(permissions);
  } else {
    const Result<FileInfo> created = files.Stat(file);  // The umask has been applied to these.
    if (!created.ok()) return created.error();
    permissions = created->permissions;
    files.SetPermissions(file, 0600);  // Setting a user's attribute takes permission to write.
  }

  const auto acl = attributes.extract(kAcl);
  for (const auto& [name, value] : attributes) {
    if (const int error = files.SetAttribute(file, name, value); error != 0 && !IsNotAllowed(error))
      return error;
  }
  const int acl_error = acl ? files.SetAttribute(file, kAcl, acl.mapped()) : ENOTSUP;
  if (acl_error != 0) {
    // EINVAL is for one that names a user who does not exist in this user namespace.
    if (acl_error != ENOTSUP && acl_error != EINVAL) return acl_error;
    if (acl) permissions = WithoutAcl(permissions, acl.mapped());
    // The directory's default ACL would let in users that were kept out. A new file gets it anyway.
    const int error = acl || old != nullptr ? files.SetAttribute(file, kAcl, std::nullopt) : 0;
    if (error != 0 && error != ENOTSUP) return error;
  }
  int error = files.SetPermissions(file, permissions & ~S_ISUID);
  // The owner comes last, as the calls above may need the file to be this user's. Changing it
  // clears the set-id bits.
  if (error == 0 && old != nullptr && files.SetOwner(file, old->info.user, kSameGroup) == 0 &&
      (permissions & (S_ISUID | S_ISGID)) != 0) {
    error = files.SetPermissions(file, permissions);
  }
  return IsNotAllowed(error) ? 0 : error;  // As on FAT, which has no permissions.
}

}  // namespace weft::internal
