#include "weft/net/sim/internal/disk/contents.h"

#include <algorithm>
#include <cerrno>
#include <cstddef>

#include "absl/cleanup/cleanup.h"
#include "weft/threadpool/file_steps.h"

namespace weft::sim::internal {

int Contents::ReadReal(int64_t offset, std::span<char> into) const {
  std::ranges::fill(into, '\0');
  const auto size =
      static_cast<size_t>(std::clamp<int64_t>(real_size_ - offset, 0, std::ssize(into)));
  if (size == 0) return 0;
  if (real_bytes_ != nullptr) return real_bytes_->copy(into.data(), size, offset), 0;
  FileSystem& real = FileSystem::Kernel();
  const Result<FileHandle> file = real.Open(real_path_, {});
  if (!file.ok()) return file.error();
  const absl::Cleanup close = [&] { real.Close(*file); };
  const IoResult read = blocking::ReadFully(real, *file, {iovec{into.data(), size}}, offset);
  return !read.ok() ? read.error() : *read < size ? EIO : 0;
}

int Contents::Read(int64_t offset, std::span<char> into) const {
  const int error = ReadReal(offset, into);
  const int64_t end = offset + std::ssize(into);
  for (auto page = pages_.lower_bound(offset / kPage);
       page != pages_.end() && page->first * kPage < end; ++page) {
    const int64_t start = page->first * kPage;
    const int64_t from = std::max(start, offset);
    const std::span<char> part = into.subspan(from - offset, std::min(start + kPage, end) - from);
    std::ranges::fill(part, '\0');
    if (from - start < std::ssize(page->second))
      page->second.copy(part.data(), part.size(), from - start);
  }
  return error;
}

void Contents::Write(int64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const int64_t start = offset / kPage * kPage;
    const auto [found, is_new] = pages_.try_emplace(offset / kPage);
    std::string& page = found->second;
    if (is_new && start < real_size_) {
      page.resize(std::min(kPage, real_size_ - start));
      ReadReal(start, page);
    }
    const auto at = static_cast<size_t>(offset - start);
    const std::string_view part = bytes.substr(0, kPage - at);
    page.resize(std::max(page.size(), at + part.size()));
    part.copy(page.data() + at, part.size());
    bytes.remove_prefix(part.size());
    offset += std::ssize(part);
    size_ = std::max(size_, offset);
  }
}

void Contents::Resize(int64_t size) {
  if (std::exchange(size_, size) <= size) return;
  real_size_ = std::min(real_size_, size);
  pages_.erase(pages_.lower_bound((size + kPage - 1) / kPage), pages_.end());
  if (const auto last = pages_.find(size / kPage); last != pages_.end())
    last->second.resize(std::min<size_t>(last->second.size(), size % kPage));
}

}  // namespace weft::sim::internal
