/* The hand-over of offered fibers in offers.cc, for spin. tools/model_check runs it.
 *
 * It shows that each offer starts exactly once, and that none is left waiting while a loop sleeps.
 * Loop 0 makes two offers and is then held for good, and loop 1 makes one. The atomics in question
 * are sequentially consistent, as spin's memory is. The limits on a loop's lead and on its own
 * offers are left out, since a timer ends each of those.
 *
 * Each of these must make it fail:
 * BREAK: NO_SECOND_SCAN LOOK_BEFORE_FREE BLIND_RESERVE STEAL_ONLY_ONCE
 */

#define LOOPS 3
#define OFFERS 3
#define NOBODY 255

mtype = { busy, free, reserved };

mtype state[LOOPS] = free;
byte queued[LOOPS];
bool has_offers[LOOPS];
bool locked[LOOPS];
byte queues_in_use;
byte handed[LOOPS]; /* Posts in the loop's inbox. */
byte started;

inline Lock(seat) { atomic { !locked[seat] -> locked[seat] = true } }

inline Reserve() {
  taker = NOBODY;
  other = LOOPS;
  do
  :: other == 0 || taker != NOBODY -> break
  :: else ->
    other--;
    if
    :: other != me && state[other] == free ->
#ifdef BLIND_RESERVE
      state[other] = reserved; taker = other
#else
      atomic { if :: state[other] == free -> state[other] = reserved; taker = other :: else fi }
#endif
    :: else
    fi
  od;
  other = 0
}

/* With the seat's mutex. */
inline Remove(seat) {
  queued[seat]--;
  if
  :: queued[seat] == 0 -> has_offers[seat] = false; queues_in_use--
  :: else
  fi
}

inline Hand() { atomic { assert(handed[taker] == 0); handed[taker]++; taker = NOBODY } }

inline Offer() {
  Lock(me);
  if
  :: queued[me] > 0 -> queued[me]++
  :: else ->
    Reserve();
    if
    :: taker == NOBODY ->
      queued[me]++;
      has_offers[me] = true;
      queues_in_use++;
#ifndef NO_SECOND_SCAN
      Reserve();
      if
      :: taker != NOBODY -> Remove(me)
      :: else
      fi
#endif
    :: else
    fi
  fi;
  locked[me] = false;
  if
  :: taker != NOBODY -> Hand()
  :: else
  fi
}

inline Pop(seat) {
  Lock(seat);
  if
  :: queued[seat] > 0 -> Remove(seat); started++; ready = true
  :: else
  fi;
  locked[seat] = false
}

inline BecomeFree() {
  if
  :: state[me] == busy -> state[me] = free
  :: else
  fi
}

inline Steal() {
  do
  :: BecomeFree();
    if
    :: has_offers[(me + 1) % LOOPS] -> victim = (me + 1) % LOOPS
    :: else ->
      if
      :: has_offers[(me + 2) % LOOPS] -> victim = (me + 2) % LOOPS
      :: else -> break
      fi
    fi;
    if
    :: atomic { state[me] == free -> state[me] = busy }
    :: else -> break
    fi;
    Pop(victim);
#ifdef STEAL_ONLY_ONCE
    break
#else
    if
    :: ready -> break
    :: else
    fi
#endif
  od
}

active [LOOPS] proctype Loop() {
  byte me = _pid;
  byte to_offer = (me == 0 -> 2 : (me == 1 -> 1 : 0));
  byte taker = NOBODY, other, victim;
  bool ready, looks;
  do
  :: ready ->
    /* A phase, which may be the one in which this loop's fibers make their offers. */
    atomic { if :: state[me] == free -> state[me] = busy :: else fi };
    ready = false;
    if
    :: to_offer > 0 ->
      do
      :: to_offer > 0 -> to_offer--; Offer()
      :: else -> break
      od;
      if
      :: me == 0 -> break
      :: else
      fi
    :: true
    fi;
    if
    :: has_offers[me] -> looks = true
    :: else ->
#ifdef LOOK_BEFORE_FREE
      looks = looks || queues_in_use > 0; BecomeFree()
#else
      BecomeFree(); looks = looks || queues_in_use > 0
#endif
    fi
  :: !ready && looks ->
    looks = false;
    if
    :: has_offers[me] -> Pop(me)
    :: else
    fi;
    if
    :: !ready && !has_offers[me] -> Steal()
    :: else
    fi
  :: atomic { handed[me] > 0 -> handed[me]--; state[me] = busy; started++; ready = true }
  :: !ready && to_offer > 0 -> ready = true /* Input has come. */
  :: timeout -> break
  od;
  /* Every loop is now asleep or held. A fiber that was handed to loop 0 just before it was held is
   * late, and not lost. */
  timeout;
  assert(started + handed[0] == OFFERS);
  assert(me == 0 || state[me] == free)
}
