"""Get a model or a Dask graph to a cluster, whose machines need not share a disk or packages with the driver."""

from typing import TYPE_CHECKING

from dsvm.cascade.door import ClientChoice, find_client, open_executor
from dsvm.errors import InputError
from dsvm.model.model import Model

if TYPE_CHECKING:
    from distributed import Client


def sendable(model: Model, client: ClientChoice = None) -> Model:
    """A large model's support vectors stay in its file if every worker can see that, and otherwise travel with it."""
    files = model.expansion.files
    if not files or find_client(client) is None:
        return model.self_contained()
    with open_executor(client) as executor:
        try:
            executor.check_paths(files)
        except InputError:
            return model.self_contained()
    return model


def require_dsvm_on_scheduler(client: "Client") -> None:
    """Dask's scheduler unpickles the graph of a collection, and with it dsvm's tasks."""

    def has_dsvm() -> bool:  # a nested function travels by value
        from importlib.util import find_spec

        return find_spec("dsvm") is not None

    if not client.run_on_scheduler(has_dsvm):
        raise InputError(
            "the scheduler cannot import dsvm, which it must for lazy rows: install dsvm there too, "
            "or pass a NumPy array (to `fit`, a zarr array will also do)"
        )
