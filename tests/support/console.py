"""The console through Flask's test client."""

import html
import json
import re

from sursa_inbox_tools.console.app import create_app
from sursa_inbox_tools.console.guard import root_of
from sursa_inbox_tools.stack_lookup import Stack

PORT, TOKEN = 9000, "the-token"
ORIGIN, ROOT = f"http://127.0.0.1:{PORT}", root_of(TOKEN)


class Browser:
    def __init__(self, world, *, signed_in=True, **options):
        self.world, self.lookups, self.status = world, 0, "local"
        app = create_app(self.find_stack, token=TOKEN, port=PORT, **options)
        app.testing = True
        self.client = app.test_client()
        if signed_in:
            self.get(f"/?token={TOKEN}")

    def find_stack(self):
        self.lookups += 1
        stack = Stack(self.world.resources.stack, self.world.template.outputs(), self.world.clients)
        stack.invoke = lambda function, payload: json.loads(json.dumps(self.world.invoke(function, payload)))
        stack.status = self.status
        return stack

    def get(self, path, **headers):
        return self.client.get(ROOT + path.removeprefix(ROOT), base_url=ORIGIN, headers=headers)

    def text(self, path, status=200):
        reply = self.get(path)
        assert reply.status_code == status, reply.text
        return words(reply)

    def ticket(self, path):
        return re.search(r'name="ticket" value="([^"]+)"', self.get(path).text)[1]

    def post(self, path, headers=None, **form):
        return self.client.post(
            ROOT + path.removeprefix(ROOT),
            base_url=ORIGIN,
            data=form,
            headers={"Origin": ORIGIN} if headers is None else headers,
        )

    def agree(self, path, **form):
        reply = self.post(path, ticket=self.ticket(path), **form)
        assert reply.status_code == 303, words(reply)
        return reply.location.removeprefix(ROOT)

    def link(self, page, start):
        return html.unescape(re.search(rf'href="{ROOT}({re.escape(start)}[^"]*)"', self.get(page).text)[1])


def words(reply):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", reply.text)).split())
