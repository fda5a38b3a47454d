"""How much memory this process may use."""

import os
from functools import cache
from pathlib import Path

CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


@cache
def local_memory() -> float:
    """The machine's bytes, or the container's if it has fewer."""
    import psutil

    limits = (path.read_text().strip() for path in map(Path, CONTAINER_LIMITS) if os.access(path, os.R_OK))
    return float(min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit.isdigit())]))
