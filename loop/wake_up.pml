/* Loop::Post, Loop::Wait and ~Loop over an Inbox, for spin. tools/model_check runs it.
 *
 * It shows that no wake-up is lost, that a task is whole when it runs, and that no poster touches a
 * loop that is gone. Spin's memory is sequentially consistent, so what a weaker processor may do is
 * spelled out: an access may take effect after the atomic step that follows it unless that step
 * releases, and a load may take effect before the step that precedes it unless that one acquires.
 *
 * Each of these must make it fail:
 * BREAK: RELAXED_PUSH RELAXED_DRAIN RELAXED_DONE UNCHECKED_SLEEP NO_WAIT_FOR_WAKERS
 */

#define POSTERS 3

byte pushed;  /* A bit for each poster whose task is in the inbox. */
bool asleep;  /* These two are one word, so at most one is set. */
bool rung;    /* The eventfd has an edge that the loop has not seen. */
byte filled;  /* A bit for each task whose callback has been stored. */
byte wakes_done;
bool freed;

inline Push(me, was_asleep) {
  atomic { assert(!freed); was_asleep = asleep; asleep = false; pushed = pushed | me }
}

active [POSTERS] proctype Poster() {
  byte me = 1 << _pid;
  bool was_asleep;
  if
  :: atomic { filled = filled | me }; Push(me, was_asleep)
#ifdef RELAXED_PUSH
  :: Push(me, was_asleep); atomic { filled = filled | me }
#endif
  fi;
  if
  :: !was_asleep
  :: was_asleep -> atomic { assert(!freed); rung = true }; atomic { assert(!freed); wakes_done++ }
#ifdef RELAXED_DONE
  :: was_asleep -> rung = true; wakes_done++; assert(!freed)  /* The load of backend_. */
#endif
  fi
}

active proctype Loop() {
  byte ran, taken, seen, wakes_owed;
  byte timers = 2;
  bool slept;
  do
  :: ran == (1 << POSTERS) - 1 -> break
  :: else ->
    if
    :: pushed != 0  /* A spin found a post. */
    :: true ->
#ifdef UNCHECKED_SLEEP
      slept = pushed == 0; asleep = slept;
#else
      atomic { slept = pushed == 0; asleep = slept };
#endif
      if
      :: slept ->
        if
        :: true -> atomic { rung -> rung = false }
        :: timers > 0 -> timers--  /* Or I/O. */
        fi;
        atomic { wakes_owed = wakes_owed + !asleep; asleep = false }
      :: else
      fi
    fi;
    if
    :: atomic { taken = pushed; pushed = 0 }; seen = filled
#ifdef RELAXED_DRAIN
    :: seen = filled; atomic { taken = pushed; pushed = 0 }
#endif
    fi;
    assert((taken & seen) == taken);
    ran = ran | taken
  od;
#ifndef NO_WAIT_FOR_WAKERS
  wakes_done == wakes_owed;
#endif
  freed = true
}
