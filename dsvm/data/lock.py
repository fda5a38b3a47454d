"""Keep two runs from writing one folder."""

import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import filelock

from dsvm.data.location import Location
from dsvm.errors import InputError

NAME = ".lock"
LEASE_SECONDS = 30  # object storage has no locks: a run renews a lease, and one this old is taken to be dead
RENEWAL_SECONDS = LEASE_SECONDS / 4  # so that a few failed renewals lose nothing
_held = threading.local()


@contextmanager
def locked(folder: Location) -> Iterator[None]:
    """Hold the folder, creating it if need be. A thread may lock what it already holds."""
    held = _held.__dict__.setdefault("urls", set())
    if folder.url in held:
        yield
        return
    with _file_lock(folder) if folder.is_local else _lease(folder):
        held.add(folder.url)
        try:
            yield
        finally:
            held.remove(folder.url)


@contextmanager
def _file_lock(folder: Location) -> Iterator[None]:
    lock = filelock.FileLock((folder / NAME).url, timeout=0)
    try:
        os.makedirs(folder.url, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another run is using {folder}") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _lease(folder: Location) -> Iterator[None]:
    import psutil

    lease = folder / NAME
    owner = f"{uuid.uuid4().hex} {socket.gethostname()} {os.getpid()}"
    stop = threading.Event()

    def renew() -> None:
        lease.fs.pipe_file(lease.path, f"{owner} {time.time()}".encode())

    def keep() -> None:
        while not stop.wait(RENEWAL_SECONDS):
            with suppress(OSError):
                renew()

    if lease.exists():
        _, host, pid, renewed = lease.fs.cat_file(lease.path).decode().split()
        may_be_alive = host != socket.gethostname() or psutil.pid_exists(int(pid))
        if may_be_alive and time.time() - float(renewed) < LEASE_SECONDS:
            raise InputError(f"another run is using {folder}; if it was killed, its lease ends in {LEASE_SECONDS} s")
    renew()
    if not lease.fs.cat_file(lease.path).decode().startswith(owner):
        raise InputError(f"another run is using {folder}")
    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield
    finally:
        stop.set()
        keeper.join()
        lease.remove()
