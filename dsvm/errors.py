"""The failures that dsvm explains to its users."""


class InputError(ValueError):
    """Bad data or settings. The message names the cause; the command line exits with status 2."""


class DamagedFile(InputError):
    """A file that dsvm wrote is lost, cut short or corrupt. Where it is a cache, the caller writes it again."""


class RunError(RuntimeError):
    """A failure while running, such as a full disk. The command line exits with status 1."""
