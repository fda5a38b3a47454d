"""A local path or an fsspec URL, with the options that open it."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, Any

import fsspec


@dataclass(frozen=True, repr=False)
class Location:
    """`str` and `repr` never show credentials, so a location is safe in any message."""

    url: str
    options: dict[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, path: "str | os.PathLike[str] | Location", options: dict[str, Any] | None = None) -> "Location":
        """Local paths become absolute, because workers have working folders of their own."""
        if isinstance(path, Location):
            return path
        url = os.fspath(path).removeprefix("file://")
        return cls(url, options or {}) if "://" in url else cls(os.path.abspath(os.path.expanduser(url)))

    def __repr__(self) -> str:
        return self.url if self.is_local else re.sub(r"(?<=://)[^/]*@|\?.*=.*", "", self.url)

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url.rstrip('/')}/{name}", self.options)

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def fs(self) -> Any:
        """The file system. Listings are not cached, since other processes write to the same folders."""
        return fsspec.url_to_fs(self.url, **({} if self.is_local else {"use_listings_cache": False}) | self.options)[0]

    @property
    def path(self) -> str:
        return self.fs._strip_protocol(self.url)

    def exists(self) -> bool:
        return self.fs.exists(self.path)

    def overlaps(self, other: "Location") -> bool:
        """Whether the two are the same, or one lies inside the other."""
        a, b = (f"{os.path.realpath(p.url) if p.is_local else p.url.rstrip('/')}/" for p in (self, other))
        return a.startswith(b) or b.startswith(a)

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

    def open(self, mode: str = "rb", **options: Any) -> IO[Any]:
        return self.fs.open(self.path, mode, **options)

    def remove(self) -> None:
        """Delete a file or a whole folder, if it is there."""
        with suppress(FileNotFoundError):
            self.fs.rm(self.path, recursive=True)

    @contextmanager
    def replacing(self, durable: bool = True) -> Iterator[IO[bytes]]:
        """Write a file that appears whole or not at all; if `durable`, even after a power cut."""
        if self.is_local:
            os.makedirs(os.path.dirname(self.url), exist_ok=True)
        draft = Location(f"{self.url}.{uuid.uuid4().hex[:8]}.partial", self.options)
        try:
            with draft.open("wb") as file:
                yield file
                if self.is_local and durable:
                    file.flush()
                    os.fsync(file.fileno())
            (os.replace if self.is_local else self.fs.mv)(draft.path, self.path)
        except BaseException:
            draft.remove()
            raise

    @contextmanager
    def replacing_folder(self) -> Iterator["Location"]:
        """Fill a folder under another name, so that any old one stays until the new one is whole."""
        draft = Location(f"{self.url.rstrip('/')}.{uuid.uuid4().hex[:8]}.partial", self.options)
        try:
            yield draft
            self.remove()
            if self.is_local:
                os.replace(draft.url, self.url)
                return
            fs, old, new = self.fs, draft.path, self.path
            for path in sorted(fs.find(old), key=lambda path: -path.count("/")):  # top-level metadata comes last
                fs.cp_file(path, new + path.removeprefix(old))
            draft.remove()
        except BaseException:
            draft.remove()
            raise
