// What goes into a query, and what comes out. Both are in PostgreSQL's text format.
//
// Threads: plain values.

#ifndef WEFT_NET_POSTGRES_VALUES_H_
#define WEFT_NET_POSTGRES_VALUES_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"

struct pg_result;

namespace weft::postgres {
namespace internal {
class Session;
}

// The value of a $1, $2 and so on. It is sent apart from the SQL, so it needs no quoting.
class Parameter {
 public:
  // NOLINTBEGIN(google-explicit-constructor): they stand in braced lists.
  Parameter(std::nullopt_t) {}
  Parameter(std::string_view text) : text_(text) {}
  // A null pointer is NULL.
  Parameter(const char* text) {
    if (text != nullptr) text_ = text;
  }
  Parameter(std::string text) : text_(std::move(text)) {}
  Parameter(std::same_as<bool> auto flag) : text_(flag ? "true" : "false") {}
  // The fewest digits that read back as the same number, so 19.99 equals a numeric 19.99.
  Parameter(std::floating_point auto number) : text_(Digits(number)) {}
  template <std::integral T>
    requires(sizeof(T) > 1)
  Parameter(T number) : text_(absl::StrCat(number)) {}
  template <typename T>
  Parameter(const std::optional<T>& value)
      : text_(value ? Parameter(*value).text() : std::nullopt) {}
  // NOLINTEND(google-explicit-constructor)

  // Empty for NULL.
  const std::optional<std::string>& text() const { return text_; }

 private:
  static std::string Digits(float number);
  static std::string Digits(double number);
  static std::string Digits(long double number);

  std::optional<std::string> text_;
};

using Parameters = absl::Span<const Parameter>;

// A whole result. Copies share it, and its views last as long as any does.
class Rows {
 public:
  size_t size() const;
  bool empty() const { return size() == 0; }
  size_t columns() const;
  std::string_view name(size_t column) const;
  // Empty for NULL. A row or a column that is not there stops the program.
  std::optional<std::string_view> at(size_t row, size_t column) const;
  // The first column of the first row. Empty if it is NULL, or there is none.
  std::optional<std::string_view> first() const;
  // How many rows an INSERT, UPDATE or DELETE changed.
  uint64_t affected() const;

 private:
  friend class internal::Session;
  explicit Rows(pg_result* result);

  std::shared_ptr<pg_result> result_;
};

// The five characters by which the server classed an error, such as "23505" for a duplicate key.
// Empty if `status` is not the server's.
std::string SqlState(const absl::Status& status);

}  // namespace weft::postgres

#endif  // WEFT_NET_POSTGRES_VALUES_H_
