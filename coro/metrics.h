// Counters, gauges and histograms, which ToPrometheus in "weft/coro/stats.h" adds to its output.
//
//   const weft::metrics::Counter logins("logins_total", "Users who logged in.");
//   const weft::metrics::Family<weft::metrics::Counter> sold("sold_total", "Items sold.",
//   {"kind"}); logins.Add(); sold.With({"book"}).Add(3);
//
// Each loop updates memory of its own, so an update takes a few nanoseconds and never waits. A name
// that Prometheus does not allow, or one that is reused for something else, stops the program.
//
// Threads: any.
// Lifetime: these are handles, cheap to copy. What they count lasts as long as the process, and
// making one with the same name again gives the same metric.

#ifndef WEFT_CORO_METRICS_H_
#define WEFT_CORO_METRICS_H_

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "absl/types/span.h"

namespace weft::metrics {
namespace internal {

enum class Type : uint8_t { kCounter, kGauge, kHistogram };
class Series;
class Table;

Table& Register(Type type, std::string_view name, std::string_view help,
                const std::vector<std::string>& labels, const std::vector<double>& bounds);
Series& Find(Table& table, absl::Span<const std::string_view> values);
void AppendAll(std::string& out);

}  // namespace internal

template <typename Metric>
class Family;

// A total that only grows. By custom its name ends with "_total".
class Counter {
 public:
  Counter(std::string_view name, std::string_view help);

  // An amount that is negative or not a number is ignored.
  void Add(double amount = 1) const;
  double value() const;

 private:
  friend class Family<Counter>;
  static constexpr internal::Type kType = internal::Type::kCounter;
  explicit Counter(internal::Series& series) : series_(&series) {}

  internal::Series* series_;
};

// A level that goes up and down.
class Gauge {
 public:
  Gauge(std::string_view name, std::string_view help);

  void Add(double change) const;
  // It reads every loop's memory, so it costs more than Add.
  void Set(double value) const;
  double value() const;

 private:
  friend class Family<Gauge>;
  static constexpr internal::Type kType = internal::Type::kGauge;
  explicit Gauge(internal::Series& series) : series_(&series) {}

  internal::Series* series_;
};

// How many observations were at or below each of some bounds, and their sum.
class Histogram {
 public:
  // `bounds` rise. Without any, they suit seconds, from 0.0005 to 10.
  Histogram(std::string_view name, std::string_view help, const std::vector<double>& bounds = {});

  // One that is not a number is ignored.
  void Observe(double value) const;
  // In seconds.
  void Observe(absl::Duration time) const { Observe(absl::ToDoubleSeconds(time)); }
  double count() const;
  double sum() const;

 private:
  friend class Family<Histogram>;
  static constexpr internal::Type kType = internal::Type::kHistogram;
  explicit Histogram(internal::Series& series) : series_(&series) {}

  internal::Series* series_;
};

// One Counter, Gauge or Histogram for each set of values of some labels.
template <typename Metric>
class Family {
 public:
  Family(std::string_view name, std::string_view help, const std::vector<std::string>& labels,
         const std::vector<double>& bounds = {})
      : table_(&internal::Register(Metric::kType, name, help, labels, bounds)) {}

  // One value for each label: any text, of which 256 bytes count. Past 10,000 sets, new ones share
  // a set whose values are all "other". Keep the result to save the look-up.
  Metric With(std::initializer_list<std::string_view> values) const {
    return Metric(internal::Find(*table_, values));
  }

 private:
  internal::Table* table_;
};

}  // namespace weft::metrics

#endif  // WEFT_CORO_METRICS_H_
