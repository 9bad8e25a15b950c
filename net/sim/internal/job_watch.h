// A pool job runs on the simulation's only thread, so one that waits for a fiber, or for its stop
// token, would wait for ever. This stops the program instead, after ten real seconds.
//
// Threads: any. It lives on the stack, around one job.

#ifndef WEFT_NET_SIM_INTERNAL_JOB_WATCH_H_
#define WEFT_NET_SIM_INTERNAL_JOB_WATCH_H_

#include <pthread.h>

#include "weft/queue/list.h"

namespace weft::sim::internal {

class JobWatch : public ListNode<> {
 public:
  JobWatch();
  ~JobWatch();

 private:
  class Watcher;

  const pthread_t thread_ = pthread_self();
  int seconds_ = 0;
};

}  // namespace weft::sim::internal

#endif  // WEFT_NET_SIM_INTERNAL_JOB_WATCH_H_
