"""How far the rows of earlier formats have been brought up to date."""

from sursa_inbox.storage.formats.format import Format, stored_as
from sursa_inbox.storage.legacy.migration import Migration

stored_as(Migration, "not_before cursor done")

MIGRATION = Format(Migration)
