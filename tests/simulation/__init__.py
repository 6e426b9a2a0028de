"""The fault simulation, which `make soak` plays.

Every function and thread gives way at each AWS call, and the seed decides who goes next. Any call may fail,
stall for up to 20 s, succeed and lose its reply, be repeated, or kill the function. Messages are lost,
delayed and repeated, a batch may reach two invocations at once, a queue takes up to 2 s to show a message,
and global indexes lag. A processor may be cut off from AWS for up to 200 s. Around that come outages,
handlers that fail, hang or take 80 s, ties, rotations, pauses, skips, replays, erasures and expiry. Deploys
change `late=`, give a mirror's name to a plain consumer, and add a module, a consumer or a handler, which may
then fail to import. Invocations of the old code go on meanwhile.

In two of five schedules, a processor is at times refused new threads for up to 3 s, or told that it is
crowded. In two of five, its threads are also stopped for up to 50 ms at random points: before a statement or
after a call in `processing/`, `threads.py` and the cache of secrets. That is what shows a missing lock.

Most schedules also have a paced consumer, a batch consumer or a mirror with `sync_batch`. Their calls may
take nine minutes, fail one event of a batch or hold the whole consumer, and deploys change their limits. Two
in five have a debounced consumer, and two in five one with up to three timers of up to 5 hours. The handlers
of both have steps.

- Sursa's editors: Change, delete, hide and show cards, by role, data profile, collection or tag: with an
  event, with one outside the masks, or with none
- Sursa's administrator: Change the endpoint's collections, tags, role or data profile, at any moment and in
  quick succession, also during a request. Disable it, perhaps only between two looks.
- Sursa's API: List short items, in pages that shift while they are read, or have no list. Fail midway, refuse
  old cursors, list test events in the feed, show an event there hours late, and put only an id in `data`.
- The operator: Run `sync` and `sync --changed`, or never. Replace the reader key, or leave it.

When all is quiet, a checker that knows what Sursa sent, what the operator asked for and what the handlers saw
asserts the promises Kept, Once, Ordered, Isolated, Complete, Scoped, Stoppable, Mirrored, Timely and Erased.
After every step, no work may be without a due time.

- Kept: An added consumer is owed events from its first call, or from when the last invocation of the old code
  ends.
- Once: A success is repeated only if its processor died, or its write was still failing in the last 5 s of
  the lease or the invocation.
- Ordered: With `late="skip"`, the replay of an event also runs each newer one that had run. It is refused
  if a newer one is erased before it starts.
- Once, a step: Its function is not called again in a retry once `context.step` has returned, and no result is
  left at the end.
- Timely: No timer or debounced event starts early, or over 2 s after what cancels it was stored. Each that
  nothing can have cancelled runs, and a burst ends on its newest event.
- Stoppable: No handler starts more than 2 s after `pause` has returned, or on an event after `erase` has.
- Isolated: A healthy consumer finishes while others are parked, paused or not loaded. How long it waits is
  the benchmark above.
- Complete: If an event in scope never ran, `audit` fails, also after `--trust-scope`. If nothing can have
  been lost, it fails only on events that wait for a parked mirror.
- Scoped: A mirror gets a new card only after an event for the endpoint, or under the consent of a full
  `sync`.
- Mirrored, each call: It has a state that Sursa had during that invocation. It has `None` only if the card
  was gone or out of scope at some time since the mirror last got it. With `fields`, a call that changes none
  needs a `sync` or an interrupted call.
- Mirrored, after a quiet day: The copy is Sursa's state, or one that neither an event nor the list tells from
  it. Any other difference, and any parked lane, needs a reason that `status` or `lanes` gives and that the
  schedule's history bears out.
- Mirrored, a busy card: One that leaves the scope and then has an event every 15 minutes is gone, or parked,
  within 90 minutes.

The checker also asserts the rate, the concurrency and the size of batches in events and bytes, from every
call's start and end, across crashes and deploys. Where a deploy changes a limit between two calls, the looser
one holds.

Random schedules show the planted faults of test_schedules.py. Those of test_rare_schedules.py need a race
that chance brings too seldom, so each has a story written for it.

The schedules bypass botocore, for speed; a test sends one schedule's table calls through it to moto. Handlers
run in the same process here; the consumers' processes, and the locks of their pool, have tests of their own.
"""
