"""Joining a scheduler that someone else runs, and parting from one."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from distributed import Client, LocalCluster

from dsvm.data.location import Location
from dsvm.errors import InputError

CONNECT_SECONDS = 5
CLOSE_SECONDS = 5


def close_quietly(connection: Client | LocalCluster) -> None:
    with suppress(Exception):  # the work is over either way
        connection.close(timeout=CLOSE_SECONDS)


@contextmanager
def dask_silenced() -> Iterator[None]:
    """dsvm explains failures itself, once."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextmanager
def joined(address: str | None, scheduler_file: str | None) -> Iterator[Client]:
    if scheduler_file and not os.path.isfile(scheduler_file):
        raise InputError(f"the scheduler file {scheduler_file} does not exist; start the scheduler first")
    try:
        client = Client(address, scheduler_file=scheduler_file, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        place = Location(address or str(scheduler_file))
        raise InputError(f"cannot reach the scheduler at {place}: {place.redact(error)}") from None
    try:
        yield client
    finally:
        close_quietly(client)
