"""What a job tells its caller while it runs."""

import logging
from collections.abc import Callable

from dsvm.runtime.log import Status

log = logging.getLogger("dsvm")


class Progress:
    """Passes each `Status` to a listener, and notes and warnings to the `dsvm` logger. The command line draws them."""

    def __init__(self, listener: Callable[[Status], None] | None = None) -> None:
        self.listener = listener
        self.tol = 0.0  # the KKT gap that the fit is heading for, once there is a fit

    def __call__(self, status: Status) -> None:
        if self.listener:
            self.listener(status)

    def phase(self, name: str, done: int = 0, total: int = 0) -> None:
        self(Status(name, done=done, total=total))

    def note(self, *lines: str) -> None:
        for line in lines:
            log.info("%s", line)

    def warn(self, text: str) -> None:
        log.warning("%s", text)

    def libraries_loaded(self) -> None:
        """The imports are done, and the numerical work is about to begin."""
