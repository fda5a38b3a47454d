"""A local path or an fsspec URL, with the options that open it."""

import os
import re
import tempfile
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import IO, Any, TypeAlias

import fsspec

from dsvm.errors import InputError, RunError

PathLike: TypeAlias = "str | os.PathLike[str] | Location"

STREAM_BYTES = 4 << 20
_OWN_FILES = "/dev/stdout", "/dev/stderr", "/dev/fd/"
_CHAIN = re.compile(r"::(?![^\[\]/]*\])")  # as in zip://data.csv::archive.zip, and not within an IPv6 address


@dataclass(frozen=True, repr=False)
class Location:
    """`str` and `repr` never show credentials, so a location is safe in any message."""

    url: str
    options: dict[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, path: PathLike, options: dict[str, Any] | None = None) -> "Location":
        """Local paths become absolute, because workers have working folders of their own."""
        if isinstance(path, Location):
            return path
        url = absolute(os.fspath(path))
        return cls(url, options or {}) if "://" in url else cls(url)

    def __repr__(self) -> str:
        return self.url if self.is_local else re.sub(r"(?<=://)[^/]*@|\?.*=.*", "", self.url)

    def __truediv__(self, name: str) -> "Location":
        path, rest = self._split()
        return Location(f"{path.rstrip('/')}/{name}{rest}", self.options)

    def at(self, path: str) -> "Location":
        """Another `path` of the same file system."""
        if self.is_local:
            return Location(path)
        protocol = self.url.partition("://")[0]
        url = path if "://" in path else f"{protocol}://{path}"
        return Location(url + self._split()[1], self.options)

    def _split(self) -> tuple[str, str]:
        """The URL up to the end of its path, and what follows: a query, or the archive that holds the file."""
        if self.is_local:
            return self.url, ""
        end = re.search(r"\?(?=.*=)|$" if self.is_web else f"{_CHAIN.pattern}|$", self.url)
        assert end is not None
        return self.url[: end.start()], self.url[end.start() :]

    @property
    def name(self) -> str:
        """The last part of the path."""
        return self._split()[0].replace(os.sep, "/").rstrip("/").rpartition("/")[2]

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def is_web(self) -> bool:
        return self.url.startswith(("http://", "https://"))

    def _resolve(self) -> tuple[fsspec.AbstractFileSystem, str]:
        """Listings are not cached, since other processes write to the same folders."""
        if self.is_local:
            fs = fsspec.filesystem("file")
            return fs, fs._strip_protocol(self.url)
        return fsspec.url_to_fs(self.url, **{"use_listings_cache": False} | self.options)

    @property
    def fs(self) -> fsspec.AbstractFileSystem:
        return self._resolve()[0]

    @property
    def path(self) -> str:
        """As `fs` spells it."""
        return self._resolve()[1]

    def exists(self) -> bool:
        fs, path = self._resolve()
        return fs.exists(path)

    def overlaps(self, other: "Location") -> bool:
        """Whether the two are the same, or one lies inside the other. A file in an archive lies inside that."""
        ours = self._outermost()
        theirs = other._outermost()
        return ours.is_relative_to(theirs) or theirs.is_relative_to(ours)

    def _outermost(self) -> PurePath:
        url = self.url if self.is_local else _CHAIN.split(self.url)[-1]
        return PurePath(url if "://" in url else os.path.realpath(url))

    def redact(self, error: BaseException) -> str:
        """A library's message, without the credentials that it may quote."""
        text = re.sub(r"(?<=://)[^/\s]*@|\?\S*=\S*", "", str(error))[:2000]
        values = [*self.options.values(), *re.findall(r"://[^/:]*:([^/]*)@", self.url)]
        for value in values:
            if isinstance(value, dict):
                values.extend(value.values())
            elif isinstance(value, str) and len(value) > 3 and "://" not in value:
                text = text.replace(value, "***")
        return text[:300] or type(error).__name__

    def open(self, mode: str = "rb") -> IO[bytes]:
        """A file that can seek. A web server need not serve parts of a file, so its file is fetched whole."""
        if self.is_web and mode == "rb":
            copy = tempfile.TemporaryFile()  # noqa: SIM115
            copy.writelines(self.stream())
            copy.seek(0)
            return copy
        fs, path = self._resolve()
        file = fs.open(path, mode)
        if not fs.cachable:  # the file system of an archive closes it when the last reference goes
            weakref.finalize(file, id, fs)
        return file

    def stream(self, size: int = STREAM_BYTES) -> Iterator[bytes]:
        """The file's bytes, at most `size` at a time."""
        with self.fs.open(self.path, block_size=0) if self.is_web else self.open() as file:
            yield from iter(lambda: file.read(size), b"")

    def head(self, size: int) -> bytes:
        found = b""
        for part in self.stream(size):
            found += part
            if len(found) >= size:
                break
        return found[:size]

    def remove(self) -> None:
        """Delete a file or a whole folder, if it is there."""
        with suppress(FileNotFoundError):
            self.fs.rm(self.path, recursive=True)

    def _draft(self) -> "Location":
        return Location(f"{self.url.rstrip('/')}.{uuid.uuid4().hex[:8]}.partial", self.options)

    @property
    def _is_stream(self) -> bool:
        """A device, a pipe, or a name for one of this process's own files. Renaming over one would destroy it."""
        if not self.is_local or not os.path.exists(self.url) or os.path.isdir(self.url):
            return False
        return not os.path.isfile(self.url) or self.url.startswith(_OWN_FILES)

    @contextmanager
    def replacing(self, durable: bool = True) -> Iterator[IO[bytes]]:
        """Write a file that appears whole or not at all; if `durable`, even after a power cut."""
        if self._is_stream:
            with open(self.url, "wb") as stream:
                yield stream
            return
        if self.is_local:
            os.makedirs(os.path.dirname(self.url), exist_ok=True)
        draft = self._draft()
        try:
            with draft.open("wb") as file:
                yield file
                if self.is_local and durable:
                    file.flush()
                    os.fsync(file.fileno())
            move = os.replace if self.is_local else self.fs.mv
            move(draft.path, self.path)
        except BaseException:
            draft.remove()
            raise

    @contextmanager
    def replacing_folder(self) -> Iterator["Location"]:
        """Fill a folder under another name, so that any old one stays until the new one is whole."""
        draft = self._draft()
        try:
            yield draft
            self.remove()
            if self.is_local:
                os.replace(draft.url, self.url)
                return
            fs, old = draft._resolve()
            new = self.path
            for path in sorted(fs.find(old), key=lambda path: -path.count("/")):  # top-level metadata comes last
                fs.cp_file(path, new + path.removeprefix(old))
            draft.remove()
        except BaseException:
            draft.remove()
            raise


def absolute(url: str, folder: str = "") -> str:
    """A local path, or the local archive at the end of a chained URL, made absolute from `folder`."""
    *inner, outer = _CHAIN.split(url) if "://" in url else [url]
    outer = outer.removeprefix("file://")
    if "://" not in outer:
        outer = os.path.abspath(os.path.join(folder, os.path.expanduser(outer)))
    return "::".join([*inner, outer])


@contextmanager
def explained(location: Location, verb: str, failure: type[Exception] = InputError) -> Iterator[None]:
    """A file system's failure as one message, without credentials. Remote ones raise classes of their own."""
    try:
        yield
    except (InputError, RunError, MemoryError):
        raise
    except Exception as error:
        if location.is_local and not isinstance(error, OSError):
            raise
        raise failure(f"cannot {verb} {location}: {location.redact(error)}") from None
