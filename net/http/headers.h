// An HTTP message's header or trailer fields, in order. Names match in any case.
//
//   weft::http::Headers headers = {{"Accept", "text/plain"}};
//   for (const auto& [name, value] : headers) Print(name, value);
//
// Threads: one at a time.
// Lifetime: the views that it returns are good until it changes.

#ifndef WEFT_NET_HTTP_HEADERS_H_
#define WEFT_NET_HTTP_HEADERS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "weft/net/http/internal/exchange/characters.h"

namespace weft::http {

struct Header {
  std::string_view name;
  std::string_view value;
};

class Headers {
 public:
  class Iterator {
   public:
    using iterator_category = std::input_iterator_tag;
    using value_type = Header;
    using difference_type = ptrdiff_t;
    using pointer = void;
    using reference = Header;

    Iterator() = default;
    Iterator(const Headers& headers, size_t index) : headers_(&headers), index_(index) {}

    Header operator*() const { return (*headers_)[index_]; }
    Iterator& operator++() {
      ++index_;
      return *this;
    }
    Iterator operator++(int) { return {*headers_, index_++}; }
    bool operator==(const Iterator&) const = default;

   private:
    const Headers* headers_ = nullptr;
    size_t index_ = 0;
  };

  Headers() = default;
  Headers(std::initializer_list<Header> fields) {
    for (const Header field : fields) Add(field.name, field.value);
  }
  // From any container of pairs, such as a map.
  template <std::ranges::input_range Pairs>
    requires requires(std::ranges::range_value_t<Pairs> pair) { Header{pair.first, pair.second}; }
  Headers(const Pairs& pairs) {  // NOLINT(google-explicit-constructor)
    for (const auto& [name, value] : pairs) Add(name, value);
  }

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  Iterator begin() const { return {*this, 0}; }
  Iterator end() const { return {*this, size()}; }
  Header operator[](size_t index) const {
    const Entry& entry = entries_[index];
    const char* const name = text_.data() + entry.offset;
    return {{name, entry.name_size}, {name + entry.name_size + 2, entry.value_size}};
  }

  // The first field with that name.
  std::optional<std::string_view> Get(std::string_view name) const {
    for (const Entry& entry : entries_) {
      if (entry.name_size != name.size()) continue;
      const char* const text = text_.data() + entry.offset;
      if (internal::SameName({text, name.size()}, name))
        return std::string_view(text + name.size() + 2, entry.value_size);
    }
    return std::nullopt;
  }
  size_t Count(std::string_view name) const;
  // The items of the comma-separated lists in all fields with that name.
  std::vector<std::string_view> Tokens(std::string_view name) const;
  // Whether `token`, in any case, is among those.
  bool HasToken(std::string_view name, std::string_view token) const;
  // Every field as "name: value\r\n".
  std::string_view text() const {
    if (empty()) return {};
    const Entry& last = entries_.back();
    return {text_.data(), size_t{last.offset} + last.name_size + last.value_size + 4};
  }

  // These may be given views of this object's own fields.
  void Add(std::string_view name, std::string_view value);
  // Replaces all fields with that name.
  void Set(std::string_view name, std::string_view value);
  void Remove(std::string_view name);
  void RemoveIf(absl::FunctionRef<bool(Header)> unwanted);
  // Keeps the memory for the next message.
  void Clear() { entries_.clear(); }

 private:
  struct Entry {
    uint32_t offset;
    uint32_t name_size;
    uint32_t value_size;
  };

  std::string text_;  // Longer than text(), so that adding a field need not resize it.
  std::vector<Entry> entries_;
};

// Whether it can be sent as it is: a token, and a value without control characters other than tabs.
bool IsValid(Header header);

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_HEADERS_H_
