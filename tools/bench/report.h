// The results, for people and for programs.

#ifndef WEFT_TOOLS_BENCH_REPORT_H_
#define WEFT_TOOLS_BENCH_REPORT_H_

#include <string>
#include <vector>

#include "weft/tools/bench/experiment.h"

namespace weft::bench {

// In Markdown, with its columns lined up.
std::string Table(const std::vector<Row>& rows);
// A list with an object for each row.
std::string Json(const std::vector<Row>& rows);
// An SVG bar chart of the ratios and their targets.
std::string Chart(const std::vector<Row>& rows);

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_REPORT_H_
