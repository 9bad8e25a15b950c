/* ThreadPool::State, for spin. tools/model_check runs it.
 *
 * It shows that no job is stranded while a thread could take it. Two submitters push a quick job
 * and three that block until all three have started, so a stranded job is a deadlock. Whether jobs
 * count as quick, and when spins and idle threads give up, are all left open. Everything but the
 * inbox is under the lock, and the inbox's steps are taken to be in order. It has three threads and
 * one lane, and leaves out cancelling, shutting down and failing to start a thread.
 *
 * Each of these must make it fail:
 * BREAK: COVER_WITHOUT_WATCHER SLEEP_WITHOUT_LOOKING NO_CALL_AFTER_SLEEP WATCH_FOR_GOOD
 */

#define THREADS 3
#define NOBODY 255

mtype = { GONE, AWAKE, IDLE, WATCHING };

byte inbox_quick, inbox_blocking;
bool inbox_marked = true;  /* The inbox's own word says "asleep". */

bool locked;
bool inbox_asleep = true;
byte queued_quick, queued_blocking, searching, takes;
byte leader = NOBODY;
bool quick;
mtype state[THREADS] = GONE;
bool called[THREADS];
bool woken[THREADS];  /* The futex call, which comes after unlocking. */
bool started[THREADS];

byte blocked, finished;

#define RUNNABLE (queued_quick + queued_blocking > 0)
#define ANY(kind) (state[0] == kind || state[1] == kind || state[2] == kind)
#define FIRST(kind) (state[0] == kind -> 0 : (state[1] == kind -> 1 : 2))
#ifdef COVER_WITHOUT_WATCHER
#define COVERED (searching > 0 || (leader != NOBODY && quick))
#else
#define COVERED (searching > 0 || (ANY(WATCHING) && leader != NOBODY && quick))
#endif

inline Lock() { atomic { !locked -> locked = true } }

inline Drain() {
  queued_quick = queued_quick + inbox_quick; queued_blocking = queued_blocking + inbox_blocking;
  inbox_quick = 0; inbox_blocking = 0
}

inline Admit() {
  atomic { inbox_marked = inbox_marked && !inbox_asleep; inbox_asleep = false };
  atomic { Drain() }
}

inline Call(whom) { state[whom] = AWAKE; called[whom] = true; to_wake = whom; searching++ }

inline Start(whom) { state[whom] = AWAKE; started[whom] = true; searching++ }

inline CallWorker() {
  d_step {
    if
    :: RUNNABLE && ANY(WATCHING) -> to_wake = FIRST(WATCHING); Call(to_wake)
    :: RUNNABLE && !ANY(WATCHING) && ANY(IDLE) -> to_wake = FIRST(IDLE); Call(to_wake)
    :: RUNNABLE && !ANY(WATCHING) && !ANY(IDLE) && ANY(GONE) ->
       to_wake = FIRST(GONE); Start(to_wake); to_wake = NOBODY
    :: else
    fi
  }
}

/* Covers the pool first. */
inline Unlock() {
  if
  :: COVERED
  :: else ->
    CallWorker();
    if
    :: searching > 0 || inbox_asleep
    :: else ->
      inbox_asleep = true;
#ifdef SLEEP_WITHOUT_LOOKING
      inbox_marked = inbox_quick + inbox_blocking == 0;
#else
      atomic { Drain(); inbox_marked = true };
#endif
#ifndef NO_CALL_AFTER_SLEEP
      CallWorker()
#endif
    fi
  fi;
  locked = false;
  atomic {
    if
    :: to_wake != NOBODY -> woken[to_wake] = true; to_wake = NOBODY
    :: else
    fi
  }
}

inline Submit(count) {
  atomic { count++; was_asleep = inbox_marked; inbox_marked = false };
  if
  :: was_asleep -> Lock(); Admit(); Unlock()
  :: else
  fi
}

active [THREADS] proctype Worker() {
  byte to_wake = NOBODY, takes_seen;
  bool blocks;
end_gone:
  atomic { started[_pid] -> started[_pid] = false };
  Lock();
  do
  :: if
     :: leader != _pid || !RUNNABLE -> Admit()
     :: else
     fi;
     if
     :: RUNNABLE ->  /* RunOne */
       atomic {
         if
         :: queued_quick > 0 -> queued_quick--; blocks = false
         :: queued_blocking > 0 -> queued_blocking--; blocks = true
         fi;
         if :: quick = true :: quick = false fi;
         leader = _pid; takes++; searching--
       };
       Unlock();
       if
       :: blocks -> blocked++; blocked == THREADS
       :: else
       fi;
       Lock();
       atomic { finished++; searching++; blocks = false }
     :: !RUNNABLE && leader == _pid ->  /* Spin */
       Unlock(); Lock()
     :: RUNNABLE && !ANY(WATCHING) && leader != NOBODY && leader != _pid && quick &&
        takes != takes_seen ->  /* Rest, watching */
       atomic { searching--; called[_pid] = false; state[_pid] = WATCHING };
       do
       :: takes_seen = takes;
          Unlock();
#ifdef WATCH_FOR_GOOD
end_watching:
          woken[_pid];
#endif
          Lock();
          if
          :: called[_pid] -> break
          :: else -> Admit()
          fi;
          if
          :: leader != NOBODY && quick && takes != takes_seen
          :: true -> atomic { state[_pid] = AWAKE; searching++ }; break
          fi
       od
     :: !RUNNABLE ->  /* Rest, idle */
       atomic {
         searching--; called[_pid] = false; state[_pid] = IDLE;
         leader = (leader == _pid -> NOBODY : leader)
       };
       Unlock();
       if
       :: atomic { called[_pid] -> skip }  /* The futex sees the word and returns. */
       :: atomic { !called[_pid] -> woken[_pid] = false };
end_idle:
          woken[_pid]
       :: !called[_pid]  /* It times out. */
       fi;
       Lock();
       if
       :: called[_pid]
       :: else -> state[_pid] = GONE; Unlock(); goto end_gone
       fi
     fi
  od
}

active [2] proctype Submitter() {
  byte to_wake = NOBODY;
  bool was_asleep;
  Submit(inbox_blocking);
  if
  :: _pid == THREADS -> Submit(inbox_quick)
  :: else -> Submit(inbox_blocking)
  fi;
  finished == 4
}
