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

    def scratch(self, name: str) -> Location:
        """An empty folder that lasts no longer than this run. What a killed run has left there is removed."""
        folder = self.folder() / name
        folder.remove()
        self._stack.callback(folder.remove)
        return folder
