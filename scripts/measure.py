"""Run a command, then print its wall time and the peak of its process tree's summed resident memory.

python scripts/measure.py dsvm train config.yaml
"""

import subprocess
import sys
import time
from contextlib import suppress

import psutil

SAMPLE_SECONDS = 0.1


def tree_bytes(root: psutil.Process) -> int:
    """Pages that processes share count once for each, so this errs on the high side."""
    total = 0
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


def main(command: list[str]) -> int:
    began, peak = time.perf_counter(), 0
    with subprocess.Popen(command) as process:
        while process.returncode is None:
            peak = max(peak, tree_bytes(psutil.Process(process.pid)))
            with suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_SECONDS)
    print(f"{time.perf_counter() - began:.2f} s, peak {peak / 1e6:.0f} MB, exit status {process.returncode}")
    return process.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
