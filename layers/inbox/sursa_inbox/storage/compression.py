"""A body as its row holds it: zlib, with a preset dictionary.

A short body has little to repeat. The dictionary gives it the envelope's usual text and what the row's own
attributes say already, which brings the row of a 1 KB event within one write unit.
"""

import zlib

from sursa_inbox.storage.table import Item

# These two are part of the stored format: with any other dictionary, no stored body can be read.
USUAL_TEXT = (
    '"previous_attributes": {"title": "", "body": "", "status": "", "tags": [], "collection": "", "version": '
    '"actor_id": "test": false, "org_id": 1, "api_version": "1.", "sequence": "payload": "full", '
    '"data": {"card": {"id": "evt_", "type": "", "created_at": "", "object": {"type": "card", "id": "'
)
OWN_ATTRIBUTES = ("pk", "id", "type", "created_at")


def compressed(body: bytes, row: Item) -> bytes:
    compressor = zlib.compressobj(zdict=_dictionary(row))
    return compressor.compress(body) + compressor.flush()


def decompressed(stored: bytes, row: Item) -> bytes:
    return zlib.decompressobj(zdict=_dictionary(row)).decompress(stored)


def _dictionary(row: Item) -> bytes:
    return " ".join((USUAL_TEXT, *(row[name] for name in OWN_ATTRIBUTES))).encode()
