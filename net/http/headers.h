// An HTTP message's header fields, in order. Names match in any case.
//
// Threads: one at a time.
// Lifetime: the views that it returns are good until it changes.

#ifndef WEFT_NET_HTTP_HEADERS_H_
#define WEFT_NET_HTTP_HEADERS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft::http {

struct Header {
  std::string_view name;
  std::string_view value;
};

class Headers {
 public:
  size_t size() const { return entries_.size(); }
  Header operator[](size_t index) const;

  // The first field with that name.
  std::optional<std::string_view> Get(std::string_view name) const;
  size_t Count(std::string_view name) const;
  // Whether `token`, in any case, is in the comma-separated list of any field with that name.
  bool HasToken(std::string_view name, std::string_view token) const;

  void Add(std::string_view name, std::string_view value);
  // Keeps the memory for the next message.
  void Clear();

 private:
  struct Entry {
    uint32_t offset;
    uint32_t name_size;
    uint32_t value_size;
  };

  std::string text_;
  std::vector<Entry> entries_;
};

// Whether it can be sent as it is: a token, and a value without control characters other than tabs.
bool IsValid(Header header);

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_HEADERS_H_
