#include "weft/tools/serve/open_files.h"

#include <sys/resource.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/fiber.h"
#include "weft/coro/runtime.h"
#include "weft/coro/status.h"

namespace weft::tools {
namespace {

constexpr absl::Duration kBetweenSweeps = absl::Seconds(1);
constexpr int64_t kMaxShared = 128 << 10;

// Most descriptors are left for connections.
size_t Capacity() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return std::min<size_t>(descriptors.rlim_cur / 16 / Runtime::Current().loop_count(), 4096);
}

// Times alone would miss two changes within one tick of the file system's clock.
auto Identity(const FileInfo& info) {
  return std::tie(info.inode, info.device, info.size, info.changed, info.modified, info.permissions,
                  info.user, info.group);
}

}  // namespace

OpenFiles::OpenFiles(std::string root)
    : root_(std::move(root)), capacity_(Capacity()), system_(Runtime::Current().pool().files()) {}

FoundFile OpenFiles::Find(std::string_view path, const void* asker) {
  const auto found = kept_.find(path);
  if (found == kept_.end()) return {};
  Kept& kept = found->second;
  kept.used = true;
  // Pipelined requests must not wait, or their replies would not leave together.
  const uint64_t turn = CurrentLoop().turns();
  const bool again = std::exchange(kept.turn, turn) == turn;
  if (std::exchange(last_asker_, asker) == asker || !again || kept.file->info.size > kMaxShared) {
    return {Check(found)};
  }

  std::shared_ptr<Group> group = kept.group.lock();
  if (group == nullptr || group->closed) {
    kept.group = group = std::make_shared<Group>();
    Lead(*group, path);
  } else if (!group->done.Wait().ok()) {
    return {};
  }
  last_asker_ = asker;
  if (!group->contents) return {group->open};
  return {group->open, {group, &*group->contents}};
}

void OpenFiles::Lead(Group& group, std::string_view path) {
  const absl::Cleanup done = [&group] { group.done.Set(); };
  Yield();
  group.closed = true;
  if (const auto found = kept_.find(path); found != kept_.end()) group.open = Check(found);
  if (group.open == nullptr || group.open->info.size > kMaxShared) return;
  std::string contents(group.open->info.size, '\0');
  const absl::StatusOr<size_t> size = group.open->file.Read(contents, 0);
  if (size.ok() && *size == contents.size()) group.contents = std::move(contents);
}

std::shared_ptr<const OpenFile> OpenFiles::Check(Map::iterator kept) {
  if (IsCurrent(kept->second)) return kept->second.file;
  kept_.erase(kept);
  return nullptr;
}

bool OpenFiles::IsCurrent(const Kept& kept) const {
  const std::string_view path = kept.full_path;
  // A directory may have been hidden or moved out, and a link to it put in its place.
  for (size_t end = root_.size(); (end = path.find('/', end + 1)) != std::string_view::npos;) {
    const Result<FileInfo> part = system_.Stat(path.substr(0, end), Symlinks::kDoNotFollow);
    if (!part.ok() || part->type != FileType::kDirectory) return false;
  }
  const Result<FileInfo> now = system_.Stat(path, Symlinks::kDoNotFollow);
  return now.ok() && Identity(*now) == Identity(kept.file->info);
}

void OpenFiles::Add(std::string_view path, std::shared_ptr<const OpenFile> file) {
  if (kept_.size() >= capacity_) return;
  kept_.insert_or_assign(std::string(path), Kept{std::move(file), absl::StrCat(root_, path)});
  any_.Set();
}

absl::Status OpenFiles::CloseUnused() {
  for (;;) {
    WEFT_RETURN_IF_ERROR(any_.Wait());
    WEFT_RETURN_IF_ERROR(Sleep(kBetweenSweeps));
    std::erase_if(kept_, [](auto& entry) { return !std::exchange(entry.second.used, false); });
    if (kept_.empty()) any_.Reset();
  }
}

}  // namespace weft::tools
