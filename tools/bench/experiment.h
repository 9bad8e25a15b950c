// An experiment runs a peer and each of its rivals in short turns, so that the two meet the same
// noise. Each of its figures, for each rival, becomes one row of the results.

#ifndef WEFT_TOOLS_BENCH_EXPERIMENT_H_
#define WEFT_TOOLS_BENCH_EXPERIMENT_H_

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"

namespace weft::bench {

// What one unit of work cost. Less is better.
struct Sample {
  double time = 0;     // Nanoseconds on the wall clock.
  double cpu = 0;      // Nanoseconds of all the process's threads.
  double p90 = 0;      // Nanoseconds.
  double p99 = 0;      // Nanoseconds.
  double refusal = 0;  // Nanoseconds until a 503, at the median.
  double memory = 0;   // Bytes for each connection.
};

// Takes one turn. It throws std::runtime_error if the work fails or gives a wrong result.
using Measure = std::function<Sample()>;

struct Contender {
  std::string name;
  // Begins a round, which ends when what it returns is destroyed.
  std::function<Measure()> start;
  std::string row;      // The start of its rows' names. The peer has none.
  bool is_weft = true;  // Otherwise it is there for reference, and has no target.
};

struct Figure {
  double Sample::* field;
  double target = 0;  // The least ratio that is wanted, or 0.
  std::string suffix;
};

struct Experiment {
  std::string name;
  Contender peer;
  std::vector<Contender> rivals;
  std::vector<Figure> figures;
  int turns = 2;            // Of each contender in each round.
  int max_rounds = 10'000;  // For those whose turns take seconds.
};

struct Row {
  bool missed() const { return ratio < target; }

  std::string name;
  std::string unit;  // "ns" or "bytes".
  std::string subject;
  std::string peer;
  // Medians.
  double value = 0;
  double peer_value = 0;
  // The median and quartiles of each pair of turns' peer_value / value. Above 1, the subject is
  // better.
  double ratio = 0;
  double low = 0;
  double high = 0;
  double target = 0;
};

// It throws std::runtime_error if there are no values.
double Percentile(std::vector<double> values, size_t percent);

// Calls `progress` with the number of each round before it begins, from 1.
std::vector<Row> Run(const Experiment& experiment, int rounds,
                     absl::FunctionRef<void(int)> progress);

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_EXPERIMENT_H_
