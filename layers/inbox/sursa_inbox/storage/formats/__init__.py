"""The stored name of every field of the rows that are JSON documents.

A field can be renamed in the code freely, but its stored name never changes.
"""

from sursa_inbox.storage.formats import endpoint, migration, mirrors, processing, recovery
from sursa_inbox.storage.formats.format import Format

__all__ = ["Format", "endpoint", "migration", "mirrors", "processing", "recovery"]
