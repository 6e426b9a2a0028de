"""Loads botocore's descriptions of services ahead of time, for forks to share."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import boto3  # noqa: F401 (the forks share its modules too)
from botocore.exceptions import DataNotFoundError
from botocore.loaders import JSONFileLoader, Loader

_loaded: dict[str, Any] = {}


class _Keeping(JSONFileLoader):
    def load_file(self, file_path: str) -> Any:
        _loaded[file_path] = super().load_file(file_path)
        return _loaded[file_path]


class _Taking(JSONFileLoader):
    def load_file(self, file_path: str) -> Any:
        """A session may change what it is given, so only a process's first gets the shared copy."""
        return _loaded.pop(file_path, None) or super().load_file(file_path)


def preload(services: Iterable[str]) -> None:
    """It makes no client, so it looks for no credentials and opens no connection."""
    loader = Loader(file_loader=_Keeping())
    loader.load_data("endpoints")
    for service in services:
        with suppress(DataNotFoundError):  # the name is a guess from the user's code
            loader.load_service_model(service, "service-2")
            loader.load_service_model(service, "endpoint-rule-set-1")
    Loader.FILE_LOADER_CLASS = _Taking
