#include "weft/tools/examples/kv/table.h"

#include <algorithm>
#include <optional>

#include "absl/crc/crc32c.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "weft/coro/cancel.h"
#include "weft/coro/paths.h"
#include "weft/coro/probes.h"
#include "weft/coro/status.h"

namespace kv {
namespace {

constexpr size_t kChecksumSize = 8;

std::string WithChecksum(std::string_view line) {
  return absl::StrCat(absl::Hex(static_cast<uint32_t>(absl::ComputeCrc32c(line)), absl::kZeroPad8),
                      line, "\n");
}

}  // namespace

absl::Status Table::Open() {
  const absl::Status made = weft::MakeDirectory(options_.directory);
  if (!made.ok() && !absl::IsAlreadyExists(made)) return made;
  // Even if it was there: the process that made it may have died before this line.
  WEFT_RETURN_IF_ERROR(weft::SyncDirectory(options_.directory + "/.."));
  WEFT_ASSIGN_OR_RETURN(
      lock_, weft::File::Open(options_.directory + "/lock", {.flags = O_RDWR | O_CREAT}));
  WEFT_RETURN_IF_ERROR(lock_.TryLock());

  const absl::StatusOr<std::string> log = weft::ReadFile(path_, SIZE_MAX / 2);
  if (!log.ok() && !absl::IsNotFound(log.status())) return log.status();
  Recover(log.value_or(""));
  // This drops a torn tail. And after a failed sync, what was just read may be only in the cache.
  return Rewrite();
}

// Nothing past the first bad line was acknowledged, as that would have taken a sync of the line.
void Table::Recover(std::string_view log) {
  while (log.size() > kChecksumSize) {
    const std::string_view record = log.substr(0, std::min(log.find('\n'), log.size() - 1) + 1);
    const std::string_view line =
        absl::StripSuffix(record.substr(std::min(kChecksumSize, record.size())), "\n");
    const std::optional<Entry> entry = Entry::Parse(line);
    if (!entry || (record != WithChecksum(line) && options_.bug != Bug::kTrustTornTail)) break;
    entries_[entry->key] = *entry;
    log.remove_prefix(record.size());
  }
  weft::Sometimes("a torn tail is dropped", !log.empty());
}

Entry Table::Get(const std::string& key) const {
  const auto found = entries_.find(key);
  return found != entries_.end() ? found->second : Entry{.key = key};
}

void Table::Put(const Entry& entry) {
  WEFT_TRACE("put ", entry.key, ", version ", entry.version);
  entries_[entry.key] = entry;
  batch_ += WithChecksum(entry.ToLine());
  ++puts_;
}

absl::Status Table::Commit() {
  const uint64_t wanted = puts_;
  const weft::MutexLock lock(writing_);
  if (!error_.ok() || committed_ >= wanted) return error_;
  // The batch is others' too, so this caller's timeout must not stop it halfway.
  const weft::Shield shield;
  weft::Sometimes("writers share a sync", puts_ > committed_ + 1);
  committed_ = puts_;
  const bool rewrite =
      size_ > 2 * size_after_rewrite_ + options_.slack || weft::FaultPoint("an early rewrite");
  error_ = rewrite ? Rewrite() : Append();
  if (!error_.ok()) broken_.Set();
  return error_;
}

absl::Status Table::Append() {
  const std::string batch = std::exchange(batch_, {});
  size_ += batch.size();
  // The sync is always one batch behind.
  if (options_.bug == Bug::kAcknowledgeEarly) WEFT_RETURN_IF_ERROR(log_.Sync());
  WEFT_RETURN_IF_ERROR(log_.Write(batch));
  if (options_.bug == Bug::kAcknowledgeEarly) return absl::OkStatus();
  const absl::Status synced = log_.Sync(weft::SyncMode::kDataOnly);
  return !synced.ok() && options_.bug == Bug::kRetryFailedSync ? log_.Sync() : synced;
}

// These are weft::ReplaceFile's steps, spelled out so that the file stays open for appending.
absl::Status Table::Rewrite() {
  std::string lines;
  for (const auto& [key, entry] : entries_) lines += WithChecksum(entry.ToLine());
  batch_.clear();
  size_ = size_after_rewrite_ = lines.size();
  const std::string fresh = path_ + ".new";
  WEFT_ASSIGN_OR_RETURN(
      log_, weft::File::Open(fresh, {.flags = O_WRONLY | O_CREAT | O_TRUNC | O_APPEND}));
  WEFT_RETURN_IF_ERROR(log_.Write(lines));
  if (options_.bug != Bug::kRenameBeforeSync) WEFT_RETURN_IF_ERROR(log_.Sync());
  WEFT_RETURN_IF_ERROR(weft::Rename(fresh, path_));
  if (options_.bug == Bug::kRenameBeforeSync) WEFT_RETURN_IF_ERROR(log_.Sync());
  return options_.bug == Bug::kNoDirectorySync ? absl::OkStatus()
                                               : weft::SyncDirectory(options_.directory);
}

absl::Status Table::WaitUntilBroken() {
  broken_.Wait().IgnoreError();
  return error_;
}

}  // namespace kv
