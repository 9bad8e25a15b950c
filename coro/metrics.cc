#include "weft/coro/metrics.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "weft/coro/internal/metrics/series.h"

namespace weft::metrics {

Counter::Counter(std::string_view name, std::string_view help)
    : Counter(Family<Counter>(name, help, {}).With({})) {}

void Counter::Add(double amount) const {
  if (amount > 0) series_->Add(0, amount);
}
double Counter::value() const { return series_->Total(0); }

Gauge::Gauge(std::string_view name, std::string_view help)
    : Gauge(Family<Gauge>(name, help, {}).With({})) {}

void Gauge::Add(double change) const { series_->Add(0, change); }
void Gauge::Set(double value) const { series_->Set(value); }
double Gauge::value() const { return series_->Total(0); }

Histogram::Histogram(std::string_view name, std::string_view help,
                     const std::vector<double>& bounds)
    : Histogram(Family<Histogram>(name, help, {}, bounds).With({})) {}

void Histogram::Observe(double value) const {
  if (std::isnan(value)) return;
  const std::vector<double>& bounds = series_->bounds;
  series_->Add(0, value);
  series_->Add(1 + (std::ranges::lower_bound(bounds, value) - bounds.begin()), 1);
}

double Histogram::count() const {
  double count = 0;
  for (size_t bucket = 0; bucket <= series_->bounds.size(); ++bucket)
    count += series_->Total(1 + bucket);
  return count;
}
double Histogram::sum() const { return series_->Total(0); }

}  // namespace weft::metrics
