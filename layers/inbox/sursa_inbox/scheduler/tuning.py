"""The scheduler's numbers. Those that depend on each other stand together."""

from datetime import timedelta


def _seconds(number: float) -> timedelta:
    return timedelta(seconds=number)


# A new event waits in its invocation for its calls. It joins a consumer's backlog, which costs twice the AWS
# calls, only past one of these limits.
MOST_OFFERS = 20  # that wait for a free slot of one consumer
LONGEST_OFFER = _seconds(5)
# In all, for which one consumer's calls may keep an object's next events from the other consumers.
HELD_BACK_AT_MOST = _seconds(0.25)

# An invocation with work older than this keeps its queue's slot from Lambda, and so polls that queue itself.
OVERDUE = _seconds(0.5)
POLL_SECONDS = 1
# A polled notice of a busy object would show again after 30 s, and end as a dead letter. Its events have due times.
KEEP_POLLED_FOR = _seconds(15)
MOST_OBJECTS_IN_IO = 10  # being read or filed. From that many on, it polls for no more messages.

# An invocation stops taking work at a random point of this part of its time, so that they do not all stop at once.
RETIRES_BETWEEN = (0.6, 1.0)
RESERVE = _seconds(15)  # for the writes after the last call
MOST_HOPS = 9  # Lambda stops a function that feeds its own queue at 16. The sweeper starts a new count.
LONGEST_LAST_HOP = _seconds(120)  # it can pass nothing on, so it polls no queue, and soon frees its slot
# A shorter wait is spent in the invocation. So the nine hops of a chain outlast the minute between two sweeps.
LONGEST_SLEEP = _seconds(8)
LONGEST_DELAY = _seconds(90)  # of a wake-up. The sweeper sees in time what is due later.
LOOK_AHEAD = _seconds(65)  # of a listing: a little past the next sweep

# A call is stopped before its lease ends, whatever becomes of a renewal.
RENEW_AFTER, RENEW_AGAIN_AFTER, STOP_BEFORE_LEASE_ENDS = _seconds(15), _seconds(5), _seconds(10)
CHECK_LEASE_EVERY = _seconds(1)  # a consumer's, for wake-ups that others have left on it

# No handler starts on an older reading of its events and of the pauses. A paced call prepares within that.
FRESH_FOR, OPEN_AHEAD, CLAIM_AHEAD = _seconds(1), _seconds(0.6), _seconds(0.25)
RATE_MARGIN = 1.02  # on the interval, since a call takes a varying time to reach its handler

PAGE = 100  # of the index, and the most lanes that are opened together
INDEX_LAG = _seconds(5)  # as a rule, at most
MOST_KNOWN = 2000  # due lanes of one consumer. Further ones that it files are left to the index.
PROBE_AMONG = 1000  # the newest lanes, from which a random probe is drawn
TIME_SLICE = _seconds(5)  # then a lane with a long backlog goes to the back of the queue
# After a lane's first, second and later failures to move.
STALL_WAITS = (_seconds(1), _seconds(1), _seconds(60))

# Past these, only a consumer that has no call starts one.
MOST_CALLS = 200  # each takes a thread and a process, of which Lambda allows 1,024
DEFAULT_MEMORY = 2**30  # outside Lambda
BODY_SHARE_OF_MEMORY = 1 / 40  # a body in flight is copied and parsed several times
