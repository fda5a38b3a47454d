"""The folder for partitions and checkpoints."""

import tempfile
from contextlib import ExitStack

from dsvm.data.location import Location


class Workspace:
    """`work_dir`, locked against other runs, or else a temporary folder that is made when it is first needed."""

    def __init__(self, location: Location | None, stack: ExitStack) -> None:
        self.location = location
        self._stack = stack
        if location:
            from dsvm.data.lock import locked

            stack.enter_context(locked(location))

    def folder(self) -> Location:
        return self.location or Location.of(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="dsvm-")))
