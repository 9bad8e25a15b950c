// A file's bytes. They are sparse, and may lie over a real file, which is read only when needed.

#ifndef WEFT_NET_SIM_INTERNAL_DISK_CONTENTS_H_
#define WEFT_NET_SIM_INTERNAL_DISK_CONTENTS_H_

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace weft::sim::internal {

class Contents {
 public:
  static constexpr int64_t kPage = 4096;
  static constexpr int64_t kSector = 512;

  Contents() = default;
  Contents(std::string real_path, int64_t size)
      : real_path_(std::move(real_path)), real_size_(size), size_(size) {}

  explicit Contents(std::string real_bytes)
      : real_bytes_(std::make_shared<const std::string>(std::move(real_bytes))),
        real_size_(std::ssize(*real_bytes_)),
        size_(real_size_) {}

  int64_t size() const { return size_; }
  // The bytes of the pages that have been written.
  int64_t space() const { return std::ssize(pages_) * kPage; }
  bool HasPageAt(int64_t offset) const { return pages_.contains(offset / kPage); }

  // The range lies within the size. Returns 0, or why the real file could not be read.
  int Read(int64_t offset, std::span<char> into) const;
  void Write(int64_t offset, std::string_view bytes);
  void Resize(int64_t size);

 private:
  int ReadReal(int64_t offset, std::span<char> into) const;

  std::string real_path_;
  std::shared_ptr<const std::string> real_bytes_;  // A copy, if it is small.
  int64_t real_size_ = 0;                          // How much of it still shows.
  int64_t size_ = 0;
  std::map<int64_t, std::string> pages_;  // By number. What a short one lacks is zeros.
};

}  // namespace weft::sim::internal

#endif  // WEFT_NET_SIM_INTERNAL_DISK_CONTENTS_H_
