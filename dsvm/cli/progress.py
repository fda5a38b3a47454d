"""What goes to standard error while a command runs: a live line on a terminal, and plain lines elsewhere."""

import logging
import math
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from dsvm.cli.signals import stop_if_signalled
from dsvm.runtime.log import Status

LINE_SECONDS, HEARTBEAT_SECONDS = 2, 10


class Progress(logging.Handler):
    """Call it with each `Status`. It also shows what dsvm logs."""

    def __init__(self, quiet: bool) -> None:
        super().__init__()
        self.quiet, self.began, self.status = quiet, time.time(), Status("starting")
        self.tol = self.widest_gap = 0.0
        self.live: Any = None
        self.printed, self.phases = self.began, {"starting"}

    def __call__(self, status: Status) -> None:
        self.status, is_new = status, status.phase not in self.phases
        self.phases.add(status.phase)
        if math.isfinite(status.kkt_gap):
            self.widest_gap = max(self.widest_gap, status.kkt_gap)
        if status.phase == "resuming" and is_new:
            self.note("resuming from the last checkpoint")
        elif is_new or time.time() > self.printed + LINE_SECONDS:
            self.print_line()

    def phase(self, name: str, done: int = 0, total: int = 0) -> None:
        stop_if_signalled()
        self(Status(name, done=done, total=total))

    def note(self, *lines: str) -> None:
        for line in () if self.quiet else lines:
            self._write(line)

    def warn(self, text: Any) -> None:
        self._write(f"warning: {text}")

    def emit(self, record: logging.LogRecord) -> None:
        self.warn(record.getMessage())

    def announce_compiling(self) -> None:
        from dsvm.kernels.choice import is_compiled

        if not is_compiled():
            self.note("compiling the numerical code, once per install: this run takes up to half a minute longer")

    def _write(self, text: str) -> None:
        if self.live:
            self.live.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)
        else:
            print(text, file=sys.stderr, flush=True)

    def _line(self) -> str:
        status = self.status._replace(seconds=time.time() - self.began)
        return str(status) + f" (tol {self.tol:g})" * bool(self.tol and math.isfinite(status.kkt_gap))

    def print_line(self) -> None:
        self.printed = time.time()
        if not self.live:
            self.note(self._line())

    def render(self) -> Any:
        """The bar counts a phase's tasks, or else follows the gap down to `tol` on a log scale."""
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.text import Text

        status, share = self.status, None
        if status.total:
            share = status.done / status.total
        elif math.isfinite(status.kkt_gap) and 0 < self.tol < self.widest_gap:
            share = math.log(self.widest_gap / max(status.kkt_gap, self.tol)) / math.log(self.widest_gap / self.tol)
        bar = ProgressBar(None if share is None else 1, share or 0, width=72, complete_style="cyan", pulse_style="cyan")
        return Group(Text(self._line(), no_wrap=True, overflow="ellipsis"), bar)


@contextmanager
def showing_progress(quiet: bool) -> Iterator[Progress]:
    progress, stop, logger = Progress(quiet), threading.Event(), logging.getLogger("dsvm")

    def heartbeat() -> None:
        while not stop.wait(1):
            if time.time() > progress.printed + HEARTBEAT_SECONDS:
                progress.print_line()

    with ExitStack() as stack:
        if sys.stderr.isatty() and not quiet:
            from rich.console import Console
            from rich.live import Live

            if (console := Console(stderr=True)).is_interactive:
                live = Live(console=console, get_renderable=progress.render, transient=True, redirect_stdout=False)
                progress.live = stack.enter_context(live)
        threading.Thread(target=heartbeat, daemon=True).start()
        stack.callback(stop.set)
        logger.addHandler(progress)
        stack.callback(logger.removeHandler, progress)
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_, **__: progress.warn(message)
        yield progress
