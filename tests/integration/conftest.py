import threading
from contextlib import contextmanager, nullcontext
from functools import cache

import pytest
from moto import mock_aws
from moto.core.botocore_stubber import BotocoreStubber

from sursa_inbox.sursa import transport
from sursa_inbox_tools.dev.narrator import listening
from tests.support.memory_world import MemoryWorld
from tests.support.world import WatchedClients, World

clients = cache(WatchedClients)


def pytest_configure(config):
    config.addinivalue_line("markers", "in_memory: `world` is not on moto, for many rows or a lagging index")


@contextmanager
def on_moto(time, monkeypatch):
    lock, answer = threading.RLock(), BotocoreStubber.__call__

    def one_at_a_time(*args, **kwargs):  # moto's conditional writes are not atomic between threads
        with lock:
            return answer(*args, **kwargs)

    monkeypatch.setattr(BotocoreStubber, "__call__", one_at_a_time)
    with mock_aws(config={"core": {"reset_boto3_session": False}}):
        yield World(time, clients())


@pytest.fixture
def world(request, time, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    in_memory = request.node.get_closest_marker("in_memory")
    with nullcontext(MemoryWorld(time=time)) if in_memory else on_moto(time, monkeypatch) as world:
        monkeypatch.setattr(transport, "send", world.send)
        with listening(lambda name, fields: world.logs.append((name, fields))):
            yield world
    assert world.denied == [], "a function made a call that its role does not allow"
    assert world.unused_faults == [], "a planned fault never struck"
