// Turns a failed run into what a person reads.

#ifndef WEFT_NET_SIM_INTERNAL_SEARCH_REPORT_H_
#define WEFT_NET_SIM_INTERNAL_SEARCH_REPORT_H_

#include <string>

#include "weft/net/sim/internal/search/trial.h"

namespace weft::sim::internal {

struct Report {
  Outcome outcome;  // Of the run that it describes, with its trace.
  std::string text;
};

// With `shrink`, it first checks that the failure repeats, and leaves out what faults it can.
Report Investigate(const Trial& trial, Outcome failure, bool shrink);

// Writes the trace and the timeline, and says where.
std::string WriteRecords(const Outcome& outcome);

}  // namespace weft::sim::internal

#endif  // WEFT_NET_SIM_INTERNAL_SEARCH_REPORT_H_
