#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <functional>
#include <map>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/container/inlined_vector.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "weft/coro/internal/metrics/series.h"
#include "weft/coro/metrics.h"
#include "weft/coro/status.h"
#include "weft/loop/support/utf8.h"
#include "weft/queue/require.h"

namespace weft::metrics::internal {
namespace {

constexpr size_t kMaxSeries = 10'000;
constexpr size_t kMaxValue = 256;
constexpr double kSeconds[] = {0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05,
                               0.1,    0.25,  0.5,    1,     2.5,  5,     10};

bool IsName(std::string_view name, bool of_label) {
  return !name.empty() && !absl::ascii_isdigit(name[0]) && std::ranges::all_of(name, [&](char c) {
    return absl::ascii_isalnum(c) || c == '_' || (c == ':' && !of_label);
  });
}

// The shortest text that reads back exactly.
std::string Number(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "+Inf" : "-Inf";
  std::array<char, 48> text;
  const auto format = value == 0 || (std::abs(value) >= 1e-9 && std::abs(value) < 1e15)
                          ? std::chars_format::fixed
                          : std::chars_format::general;
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value, format).ptr};
}

}  // namespace

// All the series of one name.
class Table {
 public:
  Table(Type its_type, std::string_view help, std::vector<std::string> its_labels,
        std::vector<double> its_bounds)
      : type(its_type),
        labels(std::move(its_labels)),
        bounds(std::move(its_bounds)),
        help_(absl::StrReplaceAll(support::MendUtf8(help), {{"\\", "\\\\"}, {"\n", "\\n"}})) {}

  Series& Find(absl::Span<const std::string_view> values) {
    WEFT_REQUIRE(values.size() == labels.size(), "a metric takes one value for each of its labels");
    absl::InlinedVector<char, 128> key;
    for (std::string_view value : values) {
      value = value.substr(0, kMaxValue);
      key.insert(key.end(),
                 {static_cast<char>(value.size() / 256), static_cast<char>(value.size())});
      key.insert(key.end(), value.begin(), value.end());
    }
    const std::string_view text(key.data(), key.size());
    Cache& cache = caches_[CurrentShard()];
    const std::lock_guard lock(cache.mutex);
    if (const auto found = cache.series.find(text); found != cache.series.end())
      return *found->second;
    Series& series = FindShared(values);
    if (cache.series.size() < kMaxSeries) cache.series.emplace(text, &series);
    return series;
  }

  void Append(std::string_view name, std::string& out) {
    constexpr std::string_view kTypes[] = {"counter", "gauge", "histogram"};
    absl::StrAppend(&out, "# HELP ", name, " ", help_, "\n# TYPE ", name, " ",
                    kTypes[static_cast<int>(type)], "\n");
    std::vector<std::pair<std::string_view, Series*>>
        all;  // Loops must not wait for the formatting.
    {
      const std::lock_guard lock(mutex_);
      for (auto& [text, series] : series_) all.emplace_back(text, &series);
    }
    for (const auto& [text, series] : all) {
      const std::string braced = text.empty() ? " " : absl::StrCat("{", text, "} ");
      if (type != Type::kHistogram) {
        absl::StrAppend(&out, name, braced, Number(series->Total(0)), "\n");
        continue;
      }
      double count = 0;
      for (size_t i = 0; i <= bounds.size(); ++i) {
        count += series->Total(1 + i);
        absl::StrAppend(&out, name, "_bucket{", text, text.empty() ? "" : ",", "le=\"",
                        i < bounds.size() ? Number(bounds[i]) : "+Inf", "\"} ", Number(count),
                        "\n");
      }
      absl::StrAppend(&out, name, "_sum", braced, Number(series->Total(0)), "\n", name, "_count",
                      braced, Number(count), "\n");
    }
  }

  const Type type;
  const std::vector<std::string> labels;
  const std::vector<double> bounds;

 private:
  struct TextHash : std::hash<std::string_view> {
    using is_transparent = void;  // NOLINT(readability-identifier-naming): the standard's name.
  };

  // So that loops do not share a lock to find a series.
  struct alignas(64) Cache {
    std::mutex mutex;
    // Abseil's maps are left corrupt if an insertion throws, as one may when memory is short.
    std::unordered_map<std::string, Series*, TextHash, std::equal_to<>> series;
  };

  // As it is printed. No values at all stand for "other".
  std::string LabelText(absl::Span<const std::string_view> values) const {
    std::string text;
    for (size_t i = 0; i < labels.size(); ++i) {
      const std::string value =
          values.empty() ? "other" : support::MendUtf8(values[i].substr(0, kMaxValue));
      absl::StrAppend(&text, i == 0 ? "" : ",", labels[i], "=\"",
                      absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}),
                      "\"");
    }
    return text;
  }

  Series& FindShared(absl::Span<const std::string_view> values) {
    std::string text = LabelText(values);
    const std::lock_guard lock(mutex_);
    if (series_.size() >= kMaxSeries && !series_.contains(text)) text = LabelText({});
    return series_.try_emplace(text, bounds, type == Type::kHistogram ? bounds.size() + 2 : 1)
        .first->second;
  }

  const std::string help_;
  std::vector<Cache> caches_{ShardCount()};
  std::mutex mutex_;
  std::map<std::string, Series> series_;
};

namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, Table> tables;
};

Registry& TheRegistry() {
  static absl::NoDestructor<Registry> registry;
  return *registry;
}

}  // namespace

Table& Register(Type type, std::string_view name, std::string_view help,
                const std::vector<std::string>& labels, const std::vector<double>& bounds) {
  auto require = [name](bool ok, std::string_view rule) {
    WEFT_REQUIRE(ok, absl::StrCat("metric ", EscapeForLog(name), ": ", rule).c_str());
  };
  require(IsName(name, false), "a name has letters, digits, _ and :, and begins with no digit");
  for (const std::string& label : labels) {
    require(
        IsName(label, true) && !label.starts_with("__") && label != "le" &&
            std::ranges::count(labels, label) == 1,
        "a label has letters, digits and _, is not le, begins with no digit or __, and comes once");
  }
  std::vector<double> own = bounds;
  if (type == Type::kHistogram && own.empty()) own.assign(std::begin(kSeconds), std::end(kSeconds));
  if (!own.empty() && own.back() == HUGE_VAL) own.pop_back();  // Every histogram has that one.
  require(std::ranges::adjacent_find(own, [](double a, double b) { return !(a < b); }) == own.end(),
          "its bounds must rise");
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  Table& table =
      registry.tables.try_emplace(std::string(name), type, help, labels, own).first->second;
  require(table.type == type && table.labels == labels && table.bounds == own,
          "that name has another type, other labels or other bounds already");
  return table;
}

Series& Find(Table& table, absl::Span<const std::string_view> values) { return table.Find(values); }

void AppendAll(std::string& out) {
  Registry& registry = TheRegistry();
  std::vector<std::pair<std::string_view, Table*>> all;
  {
    const std::lock_guard lock(registry.mutex);
    for (auto& [name, table] : registry.tables) all.emplace_back(name, &table);
  }
  for (const auto& [name, table] : all) table->Append(name, out);
}

}  // namespace weft::metrics::internal
