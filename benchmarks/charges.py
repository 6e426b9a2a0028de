"""What the model charges for computing. `python -m benchmarks --calibrate` measures it anew."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

FILE = Path(__file__).with_name("charges.json")


@dataclass(frozen=True)
class Charges:
    """Milliseconds of a whole core."""

    aws_call: float
    row_read: float
    handler_call: float
    recipe_aws_call: float

    @classmethod
    def load(cls) -> "Charges":
        return cls(**json.loads(FILE.read_text()))

    def save(self) -> None:
        rounded = {name: round(value, 3) for name, value in asdict(self).items()}
        FILE.write_text(json.dumps(rounded, indent=2) + "\n")


def rows_in(reply: dict[str, Any]) -> int:
    batches = reply.get("Responses", {}).values()
    return len(reply.get("Items", ())) + sum(map(len, batches)) + ("Item" in reply) + ("Attributes" in reply)
