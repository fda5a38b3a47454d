"""Ctrl-C and SIGTERM, which both unwind the command as a KeyboardInterrupt."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

received: list[int] = []


def stop_if_signalled() -> None:
    """Some compiled libraries swallow an exception that arrives while they are being imported."""
    if received:
        raise KeyboardInterrupt


def _handle(number: int, _: object) -> None:
    received.append(number)
    stop_if_signalled()


@contextmanager
def interruptible() -> Iterator[None]:
    received.clear()
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # no other may set a handler
            for number in (signal.SIGINT, signal.SIGTERM):
                earlier = signal.signal(number, _handle)
                stack.callback(signal.signal, number, earlier)
        try:
            yield
        except Exception:
            stop_if_signalled()  # and others turn it into an ImportError
            raise
