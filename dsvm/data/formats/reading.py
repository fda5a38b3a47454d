"""From files of any format to one stream of batches."""

import lzma
import pkgutil
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import groupby
from typing import IO, NamedTuple, cast

from fsspec.compression import compr
from scipy import sparse

from dsvm.data.blocks import Block
from dsvm.data.files import InputFile
from dsvm.data.formats.batches import ArrowBatch, Batch, Expected, Findings, Reader, Request
from dsvm.data.formats.catalogue import DEFAULT, FORMATS, compression_of, format_of
from dsvm.data.formats.keys import Reading
from dsvm.data.location import explained
from dsvm.errors import InputError

_DAMAGE = (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tokenize.TokenError)


class _Read(NamedTuple):
    batch: Block | ArrowBatch
    request: Request


def read_files(files: Sequence[InputFile], reading: Reading, expected: Expected, findings: Findings) -> Iterator[Batch]:
    """`findings` is complete once the last batch has been taken."""
    has_rows = False
    for batch, request in _joined(_batches(files, reading, expected, findings)):
        for rows in _for_the_store(batch, request, findings):
            has_rows = True
            yield rows
    if not has_rows:
        raise InputError(f"{files[0].location} has no rows")


def _batches(files: Sequence[InputFile], reading: Reading, expected: Expected, findings: Findings) -> Iterator[_Read]:
    first_form = None
    for file in files:
        kind = reading.format or format_of(file.location) or DEFAULT
        request = Request(file, reading.model_copy(update={"format": kind}), expected, findings.notes)
        with _opened(request) as stream:
            for batch in _reader(kind)(stream, request):
                form = _form(batch, kind)
                first_form = first_form or form
                if form != first_form:
                    raise InputError(f"{file.location} holds {form}, but {files[0].location} holds {first_form}")
                findings.is_svmlight = kind == "svmlight"
                yield _Read(batch, request)


@cache
def _reader(kind: str) -> Reader:
    return pkgutil.resolve_name(FORMATS[kind].reader)


def _joined(reads: Iterator[_Read]) -> Iterator[_Read]:
    """Small tables of one layout become one batch, since parsing a column costs as much as a thousand of its cells."""
    for _, alike in groupby(reads, lambda read: None if isinstance(read.batch, Block) else read.batch.layout):
        for batch, request in alike:
            if isinstance(batch, ArrowBatch):
                batch = batch.topped_up(cast(ArrowBatch, read.batch) for read in alike)
            yield _Read(batch, request)


def _for_the_store(batch: Block | ArrowBatch, request: Request, findings: Findings) -> Iterator[Batch]:
    if isinstance(batch, Block):
        yield batch
        return
    from dsvm.data.formats.assembly import assemble  # a matrix has no need of Arrow, which is slow to import

    with _blaming(request):
        columns = assemble(batch, request, findings)
    if columns and len(columns[0]):
        yield columns


@contextmanager
def _opened(request: Request) -> Iterator[IO[bytes]]:
    file = request.file.location
    with explained(file, "read"):
        raw = file.open()
    with _blaming(request), raw, compr[compression_of(file)](raw, mode="r") as stream:
        yield stream


@contextmanager
def _blaming(request: Request) -> Iterator[None]:
    file = request.file.location
    try:
        yield
    except InputError:
        raise
    except UnicodeError as error:
        encoding = request.reading.encoding.removesuffix("-sig")
        raise InputError(
            f"{file} is not {encoding} text ({getattr(error, 'reason', error)}). "
            "Set data.encoding, for instance to cp1252 or utf-16"
        ) from None
    except (*_DAMAGE, NotImplementedError) as error:
        raise InputError(f"{file} cannot be read as {request.reading.format}: {file.redact(error)}") from None


def _form(batch: Block | ArrowBatch, kind: str) -> str:
    """Files of one form can be joined."""
    if isinstance(batch, ArrowBatch):
        return "a table"
    if kind == "svmlight":
        return "svmlight rows"
    labels = "no labels"
    if batch.y is not None:
        labels = "text labels" if batch.y.dtype.kind == "U" else "numeric labels"
    return f"a {'sparse' if sparse.issparse(batch.X) else 'dense'} matrix of {batch.X.shape[1]} columns with {labels}"
