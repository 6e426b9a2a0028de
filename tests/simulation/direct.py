"""Clients that skip botocore, which would take most of a schedule's time.

test_memory_aws.py sends a schedule's calls through the real thing.
"""

from functools import cache

from botocore.exceptions import ClientError

from sursa_inbox.aws.clients import Clients
from sursa_inbox_tools.memory_aws import Refusal


class DirectClient:
    def __init__(self, clients, service):
        self._clients, self._service = clients, service

    def __getattr__(self, method):
        operation = method.title().replace("_", "")

        def call(**params):
            world = self._clients.world
            try:
                reply = world.answer(made := world.before_call(self._service, operation, params))
            except Refusal as refusal:
                raise ClientError({"Error": {"Code": refusal.code}, **refusal.fields}, operation) from None
            world.after_call(made, reply)
            return reply

        setattr(self, method, call)
        return call


@cache
class DirectClients(Clients):
    def __getitem__(self, service):
        return self._made.get(service) or self._made.setdefault(service, DirectClient(self, service))
