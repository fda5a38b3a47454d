"""Send to the workers what only the driver can make."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from dask.sizeof import sizeof
from distributed import Future

from dsvm.planner.machines import SCATTERED_BYTES
from dsvm.runtime.lineage import Placement
from dsvm.runtime.watch import Upset, Watch


def scatter(watch: Watch, placements: Sequence[Placement], addresses: Sequence[str] = ()) -> list[Future]:
    """Among the workers at these `addresses`, or else all. A few values are on their way at a time."""
    futures: dict[int, Future] = {}
    wave: dict[str, dict[int, object]] = defaultdict(dict)
    nbytes = 0

    async def send(address: str, values: dict[int, object]) -> dict[int, Future]:
        try:
            sent = await watch.client.scatter([*values.values()], [address], hash=False, timeout=1, asynchronous=True)
        except (OSError, KeyError) as error:  # the worker has just left
            raise Upset from error
        return dict(zip(values, sent, strict=True))

    for i, placement in enumerate(placements):
        watch.await_workers()
        running = watch.roster.running
        seats = [address for address in addresses if address in running] or running
        value = wave[seats[placement.seat % len(seats)]][i] = placement.make()
        nbytes += sizeof(value)
        if nbytes > SCATTERED_BYTES or i == len(placements) - 1:
            requests = [partial(send, address, values) for address, values in wave.items()]
            watch.await_all(requests, watch.roster.epoch, lambda _, sent: futures.update(sent))
            wave.clear()
            nbytes = 0
    return [futures[i] for i in range(len(placements))]
