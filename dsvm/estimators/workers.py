"""Get a model to a cluster's workers, which need not share a disk with the driver."""

from typing import TYPE_CHECKING, Literal, TypeAlias

from dsvm.cascade import find_client, open_executor
from dsvm.errors import InputError
from dsvm.model.model import Model

if TYPE_CHECKING:
    from distributed import Client

ClientChoice: TypeAlias = "Client | Literal[False] | None"
"""A Dask client; None for the active one, if there is one, and False for this process."""


def sendable(model: Model, client: ClientChoice = None) -> Model:
    """A large model's support vectors stay in its file if every worker can see that, and otherwise travel with it."""
    files = model.expansion.files
    if files and find_client(client):
        with open_executor(client) as executor:
            try:
                executor.check_paths(files)
            except InputError:
                return model.self_contained()
        return model
    return model.self_contained()
