import threading
from functools import cache

import pytest
from moto import mock_aws
from moto.core.botocore_stubber import BotocoreStubber

from sursa_inbox.sursa import transport
from sursa_inbox_tools.dev.narrator import listening
from tests.support.world import WatchedClients, World

clients = cache(WatchedClients)


@pytest.fixture
def world(time, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    lock, answer = threading.RLock(), BotocoreStubber.__call__

    def one_at_a_time(*args, **kwargs):  # moto's conditional writes are not atomic between threads
        with lock:
            return answer(*args, **kwargs)

    monkeypatch.setattr(BotocoreStubber, "__call__", one_at_a_time)
    with mock_aws(config={"core": {"reset_boto3_session": False}}):
        world = World(time, clients())
        monkeypatch.setattr(transport, "send", world.send)
        with listening(lambda name, fields: world.logs.append((name, fields))):
            yield world
    assert world.denied == [], "a function made a call that its role does not allow"
    assert world.unused_faults == [], "a planned fault never struck"
