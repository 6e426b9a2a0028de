"""Stands in for Lambda's runtime. Each line of input names a file of payloads, one on each line."""

import json
import sys
import time
from importlib import import_module


class Context:
    function_name = "benchmark"

    def get_remaining_time_in_millis(self) -> int:
        return 840_000


def main() -> None:
    handle = import_module(sys.argv[1]).handle
    for path in sys.stdin:
        seconds, reply = [], None
        with open(path.strip(), "rb") as payloads:  # noqa: PTH123 (pathlib would add to every cold start)
            for line in payloads:
                payload = json.loads(line)
                start = time.perf_counter()
                reply = handle(payload, Context())
                seconds.append(time.perf_counter() - start)
                assert (reply or {}).get("statusCode", 204) == 204, reply
        print(json.dumps({"seconds": seconds, "reply": reply}), file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
