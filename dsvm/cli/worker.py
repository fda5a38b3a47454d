"""What an embedded worker loads as it starts, while the driver is still busy with its own imports and the data."""

import gc
from importlib import import_module

MODULES = "dsvm.cascade.session", "dsvm.runtime.cluster", "dsvm.data.sources", "pandas", "numba.np.arraymath"


def dask_setup(worker: object) -> None:
    gc.disable()
    for name in MODULES:
        import_module(name)
    gc.freeze()  # the libraries' objects never die, and walking them slows every collection and the exit
    gc.enable()
