"""An example: keep a help center in step with the cards that are verified. Edit it, or delete it.

It prints what it would do until the variable HELP_CENTER_URL is set. It needs the reader key.
"""

import os
from typing import Any
from urllib.parse import quote

from sursa_inbox import Mirror, RetryLater, http, secret

help_center = Mirror("help-center", "card", rate="3/s")  # what the help center's API allows


@help_center.sync
def sync(card_id: str, card: dict[str, Any] | None) -> None:
    if card and card.get("verified") and card.get("status") != "archived":
        send("PUT", card_id, {"title": card.get("title"), "body": card.get("body")})
    else:
        send("DELETE", card_id)


def send(method: str, card_id: str, article: dict[str, Any] | None = None) -> None:
    path = f"/articles/sursa-{quote(card_id, safe='')}"
    if not (url := os.environ.get("HELP_CENTER_URL")):
        print(f"help center: would {method} {path}")
        return
    headers = {"Authorization": f"Bearer {secret('HELP_CENTER_TOKEN')}"}
    reply = http.request(method, url + path, json=article, headers=headers, timeout=10)
    if reply.status == 429:
        raise RetryLater(http.retry_after(reply.headers.get("Retry-After")) or 30, whole_consumer=True)
    if reply.status >= 300 and (method, reply.status) != ("DELETE", 404):
        raise ConnectionError(f"The help center answered {reply.status}.")  # so the inbox tries again
