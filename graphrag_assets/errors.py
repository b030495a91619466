"""Errors that a user can act on. Each carries the exit code of the command that it ends."""

from collections.abc import Mapping
from types import MappingProxyType

EXIT_WITH_GAPS = 3
"""No error: the run published, and `failures` has rows."""


class GraphRAGError(Exception):
    """The work failed, and the published index is as it was."""

    exit_code = 1
    details: Mapping[str, object] = MappingProxyType({})
    """What `--json` gives beside the message."""


class UsageError(GraphRAGError):
    """An argument or a setting is wrong."""

    exit_code = 2


class CollectionBusy(GraphRAGError):
    """Another run holds the collection's lock."""


class StoreDamaged(GraphRAGError):
    """A file of one collection is lost or cannot be read."""


class BudgetReached(GraphRAGError):
    """The next call could pass the budget. Every reply so far is kept."""

    exit_code = 4


class BatchesWaiting(GraphRAGError):
    """Batches are with the provider, and the run was not to wait for them. The next run carries on."""

    exit_code = 5
