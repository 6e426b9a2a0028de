"""`make bench`. docs/performance.md has the figures.

Times and memory are of what `sam build` makes, on Python 3.13, against a loopback server that stands in for
AWS. The three receivers take turns: the median of 15 cold starts, from the start of the process, and of 1,475
warm deliveries of 1 KB. The baselines are in `benchmarks/baselines/`:

- The *floor* is precompiled boto3 that reads a secret once, puts and sends. It verifies and logs nothing. It
  has botocore's default settings, whereas the receiver turns off parameter validation; one row gives the
  ratio to a floor with the receiver's settings.
- The *usual recipe* is Powertools' resolver, parser, parameters and idempotency, as a plain `sam build` ships
  it: with its own copy of boto3, and no bytecode. Its processor is Powertools' FIFO batch processor, with
  idempotency.

The 5 MB bodies are one long text and 315,000 small objects. JSON of other shapes can take more; the receiver
has 512 MB. The reconciler's feed has one missing event in ten, and its time is the handler's.

The two processors take turns too, on moto and with the same packages: the median of 15 times from the start
of the process to that of the handler. The memory is the proportional set size of the processor and all its
processes, after each consumer has handled one event.

Counts come from the real handlers, in one process, on an in-memory AWS that charges capacity units by
DynamoDB's published rules. A test compares its answers with moto's. The usual recipe runs on it too.

Computing is the user and system time of the built processor, its fork server and its consumers' processes,
read from `/proc`. The in-memory AWS answers on loopback from another process, so TLS is left out, as is
Lambda's own runtime. After a warm-up, which outlasts the 5 s in which a new consumer also reads each object's
history, the inbox and the recipe take three turns each, of 40 to 200 events. Both run on the layer's
packages, and their handlers only add a byte to a file. A backlog builds up during a pause, and only the work
after `resume` counts.

Virtual time runs the real functions on the in-memory AWS, with five processors for notices and two for
wake-ups, as in the template. Both the inbox and the recipe get these:

- An AWS call: 8 ms
- A message, until it can be received: 30 ms. A processor's own long poll has the same chance of it as each of
  Lambda's free slots.
- A handler: 50 ms on average, unless a row says otherwise. The times are log-normal and seeded: one call in a
  hundred takes 2.8 times the mean, or more.
- The processor's computing: A charge for each AWS call, row read and handler call, divided by the share of a
  core that the default `ProcessorMemory` gives. An instance has one CPU, for which its threads and processes
  queue.

The charges are in `benchmarks/charges.json`. `.venv/bin/python -m benchmarks --calibrate` fits them to the
first three figures of `--only computing`, and the fourth checks them. Run it after a change to the
processor's speed. Cold starts, the lag of indexes, the time that Lambda takes to invoke a function, and the
other functions' computing are left out.

- For new events, 1,000 are queued at once, each on its own card. The recipe's rate is always that on such a
  queue.
- For backlogs, rates and batches, each card gets one event while the consumer is paused, and the time runs
  from `resume`. A backlog has 2,000 unless its row says otherwise. A call with a whole batch takes 50 ms too.
- A delay runs from the sending of an event to the start of its handler, at five events a second on 2,000
  objects. Beside a consumer that always hangs or takes 10 s, that goes on for 20 minutes; beside others, for
  three to five. A handler that hangs has the default timeout, 20 s.
- The five consumers of 200 ms have no tail. The 50 consumers get 60 events, at one a second.
- The 20,000 lanes get one event each, at 20 a second, while every call fails or the consumer is paused. The
  time runs from the end of that until the last event is handled.
- On the one card, the first call takes 0.6 s, as in a new process. The wait for that call counts as a gap.

Cost is at list prices for us-east-1, which are in `benchmarks/prices.py` and have not been checked against a
bill. 600 events come at one a second, so nothing is batched. They are handled, reconciled, compared by the
daily pass and expired, and the requests of a stack with no events are subtracted. That counts the HTTP API,
Lambda's, SQS's and S3's requests, capacity units with their indexes, and secret reads. SQS's are the
functions' own sends, receives and deletes, and one receive and one delete by Lambda for each invocation; the
calls for an event are the functions' own. It leaves out logs, storage and backups, which depend on your
handlers and retention. Lambda's duration is each function's virtual time, at its memory size in the template
and the price for arm64. It has no cold starts and only the processor's computing, so expect a bill to be
higher.

The bodies are sentences from Python's manual with random ids among them, which compress to about 45%. A body
stays in its row if it compresses to 5 KB, and each KB up to that adds $1.25 a million. Text that compresses
less thus costs more, until it goes to S3. The idle cost is a simulated day's requests, the template's secrets
and alarms, and the metrics that the functions emit in that day.
"""
