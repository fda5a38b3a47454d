"""What goes to standard error while a command runs: a live line on a terminal, and plain lines elsewhere."""

import logging
import math
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from dsvm.cli.signals import stop_if_signalled
from dsvm.cli.start import collecting_later, compiling_ahead, resume_collecting
from dsvm.jobs.progress import Progress
from dsvm.runtime.log import Status

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

LINE_SECONDS = 2  # between plain lines, within one phase
HEARTBEAT_SECONDS = 10  # after which a line is repeated, to show that the run is alive
BAR_WIDTH = 72


class Display(Progress):
    def __init__(self, quiet: bool, stack: ExitStack) -> None:
        super().__init__()
        self.quiet = quiet
        self.will_train = False
        self._stack = stack  # closes when the command ends
        self.console: Console | None = None  # while there is a live line
        self.status = Status("starting")
        self.phases = {self.status.phase}
        self.widest_gap = 0.0
        self.began = time.monotonic()
        self.printed = self.began

    def __call__(self, status: Status) -> None:
        is_new = status.phase not in self.phases
        self.status = status
        self.phases.add(status.phase)
        if math.isfinite(status.kkt_gap):
            self.widest_gap = max(self.widest_gap, status.kkt_gap)
        if status.phase == "resuming" and is_new:
            self.note("resuming from the last checkpoint")
        else:
            self.print_line(after=0 if is_new else LINE_SECONDS)

    def phase(self, name: str, done: int = 0, total: int = 0) -> None:
        stop_if_signalled()
        resume_collecting()
        super().phase(name, done, total)

    def note(self, *lines: str) -> None:
        if not self.quiet:
            for line in lines:
                self._write(line)

    def warn(self, text: str) -> None:
        self._write(f"warning: {text}")

    def libraries_loaded(self) -> None:
        from dsvm.kernels.choice import is_compiled
        from dsvm.threads import usable_cores

        if is_compiled():
            return
        self.note("compiling the numerical code, once per install: this run takes up to half a minute longer")
        if self.will_train and usable_cores() > 1:
            self._stack.enter_context(compiling_ahead())

    def _write(self, text: str) -> None:
        if self.console:
            self.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)
        else:
            print(text, file=sys.stderr, flush=True)

    def _line(self) -> str:
        status = self.status._replace(seconds=time.monotonic() - self.began)
        return f"{status} (tol {self.tol:g})" if self.tol and math.isfinite(status.kkt_gap) else str(status)

    def print_line(self, after: float) -> None:
        """Unless the last one is newer than so many seconds."""
        now = time.monotonic()
        if now >= self.printed + after and not self.console:
            self.printed = now
            self.note(self._line())

    def _share_done(self) -> float | None:
        """Of a phase's tasks, or else of the gap's way down to `tol` on a log scale."""
        status = self.status
        if status.total:
            return status.done / status.total
        if math.isfinite(status.kkt_gap) and 0 < self.tol < self.widest_gap:
            return math.log(self.widest_gap / max(status.kkt_gap, self.tol)) / math.log(self.widest_gap / self.tol)
        return None

    def render(self) -> "RenderableType":
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.text import Text

        share = self._share_done()
        total = None if share is None else 1
        bar = ProgressBar(total, share or 0, width=BAR_WIDTH, complete_style="cyan", pulse_style="cyan")
        return Group(Text(self._line(), no_wrap=True, overflow="ellipsis"), bar)


class _Relay(logging.Handler):
    """Shows the warnings that dsvm logs."""

    def __init__(self, display: Display) -> None:
        super().__init__(logging.WARNING)
        self.display = display

    def emit(self, record: logging.LogRecord) -> None:
        self.display.warn(record.getMessage())


def _draw_live(display: Display, stack: ExitStack) -> None:
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True)
    if console.is_interactive:
        stack.enter_context(Live(console=console, get_renderable=display.render, transient=True, redirect_stdout=False))
        display.console = console


def _repeat_lines(display: Display, stop: threading.Event) -> None:
    while not stop.wait(1):
        display.print_line(after=HEARTBEAT_SECONDS)


@contextmanager
def showing_progress(quiet: bool) -> Iterator[Display]:
    with ExitStack() as stack:
        stack.enter_context(collecting_later())
        display = Display(quiet, stack)
        if sys.stderr.isatty() and not quiet:
            _draw_live(display, stack)
        stop = threading.Event()
        threading.Thread(target=_repeat_lines, args=(display, stop), daemon=True).start()
        stack.callback(stop.set)

        logger = logging.getLogger("dsvm")
        relay = _Relay(display)
        logger.addHandler(relay)
        stack.callback(logger.removeHandler, relay)
        logging.getLogger("asyncio").setLevel(logging.CRITICAL + 1)  # an interrupted gather logs each of its futures
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_, **__: display.warn(str(message))
        yield display
