"""Telling an input from what it was before, so that nothing made from old data passes for new."""

import hashlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from dsvm.data.files import STORE_MARKS, InputFile, find_files, is_store
from dsvm.data.location import Location, explained

# Up to these limits, reading every byte costs little beside parsing it, and a copied or touched file stays the same.
MOST_HASHED_BYTES = 256_000_000
MOST_HASHED_FILES = 1000
HEAD_BYTES = 1 << 16
_REVISION_KEYS = ("ETag", "etag", "mtime", "LastModified", "Last-Modified", "last_modified", "CRC")


class Revision(NamedTuple):
    """What a file system says about a file's content without reading it."""

    size: int | None  # a web server may not say
    marks: tuple[str, ...]  # dates and checksums


def revision_of(file: Location) -> Revision:
    if file.is_local:
        status = os.stat(file.url)  # of a link's target
        return Revision(status.st_size, (str(status.st_mtime_ns),))
    facts = file.fs.info(file.path)
    return Revision(facts.get("size"), tuple(str(facts[key]) for key in _REVISION_KEYS if facts.get(key)))


def fingerprint(source: Location) -> str:
    """Of a file, a folder, a glob or a store, wherever it lies and whatever links lead to it.

    It covers the names below `source` and the sizes. Of small data it covers every byte, and of large data the dates
    and the first bytes.
    """
    digest = hashlib.sha256()
    with explained(source, "read"):
        for part in _parts(_files_of(source)):
            digest.update(part)
    return digest.hexdigest()[:24]


def _files_of(source: Location) -> list[InputFile]:
    if not is_store(source):
        return find_files(source)
    if source.is_web:  # a web server need not list its folders
        return [InputFile(source / mark, mark) for mark in STORE_MARKS if (source / mark).exists()]
    return find_files(source, with_hidden=True)  # zarr's format 2 keeps its metadata in hidden files


def _parts(files: list[InputFile]) -> Iterator[bytes]:
    revisions = [revision_of(file.location) for file in files]
    are_few = len(files) <= MOST_HASHED_FILES
    is_small = are_few and sum(revision.size or 0 for revision in revisions) <= MOST_HASHED_BYTES
    for file, revision in zip(files, revisions, strict=True):
        if file.name:
            yield repr((file.name, revision.size)).encode()
        if is_small or not revision.marks:
            yield from file.location.stream()
            continue
        yield repr(tuple(revision)).encode()
        if are_few:
            yield file.location.head(HEAD_BYTES)
