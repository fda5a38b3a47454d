"""The files that a path, a folder or a glob stands for, and those that may be replaced."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from dsvm.data.location import Location
from dsvm.errors import InputError

STORE_MARKS = ("zarr.json", ".zgroup", ".zarray")


@dataclass(frozen=True)
class InputFile:
    location: Location
    name: str  # its path below the folder that was given, or below a glob's fixed part; "" for a file given alone


def is_store(location: Location) -> bool:
    """Whether it is the folder of a zarr group or array."""
    if location.is_local and not os.path.isdir(location.url):
        return False
    return any((location / mark).exists() for mark in STORE_MARKS)


def check_replaceable(output: Location, overwrite: bool, inputs: Sequence[Location], folder: bool = True) -> None:
    """Nothing is replaced unasked, and never an input or a folder of something else."""
    if any(output.overlaps(place) for place in inputs):
        raise InputError(f"{output} would overwrite an input, or lie inside one; choose another place")
    if not output.exists():
        return
    if not overwrite:
        raise InputError(f"{output} exists; pass --overwrite to replace it")
    is_folder = output.fs.isdir(output.path)
    if is_folder != folder or (folder and output.fs.ls(output.path) and not is_store(output)):
        raise InputError(f"{output} is not a {'zarr store' if folder else 'file'}, so it is not replaced")


def find_files(source: Location, with_hidden: bool = False) -> list[InputFile]:
    """In natural order: part2 comes before part10. A folder's hidden files and `_SUCCESS` marks are no data."""
    fs = source.fs
    root = source.path
    if fs.isfile(root) and not source.url.endswith("/"):
        return [InputFile(source, "")]
    root = root.rstrip("/")
    if fs.isdir(source.path):
        paths = _below(source, root, with_hidden)
        if not paths:
            raise InputError(f"{source}: the folder has no files")
    else:
        paths = _matches(source, with_hidden)
        if not paths:
            raise InputError(f"{source}: no such file")
        root = re.split(r"[*?\[]", root)[0].rpartition("/")[0]
    paths.sort(key=_natural_order)
    return [InputFile(source.at(path), path.removeprefix(root).lstrip("/")) for path in paths]


def _natural_order(path: str) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", path))]


def _matches(pattern: Location, with_hidden: bool) -> list[str]:
    """The files that match; if only folders do, the files in them."""
    fs = pattern.fs
    if pattern.is_local:  # fsspec's glob does not enter linked folders
        found = [Path(path).as_posix() for path in glob.glob(pattern.url, recursive=True)]
    else:
        found = fs.glob(pattern.path)
    files = [path for path in found if fs.isfile(path) or (pattern.is_local and not os.path.exists(path))]
    return files or [path for folder in found for path in _below(pattern, folder, with_hidden)]


def _below(source: Location, folder: str, with_hidden: bool) -> list[str]:
    paths = _walk(Path(folder), ()) if source.is_local else source.fs.find(folder)
    return [path for path in paths if with_hidden or not re.search(r"/[._]", "/" + path.removeprefix(folder))]


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[str]:
    """Links are followed, except one that leads back up."""
    real = folder.resolve()
    if real in above:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir():
                yield from _walk(Path(entry.path), (*above, real))
            else:
                yield entry.path.replace(os.sep, "/")
