"""From files of any format to one stream of batches."""

import lzma
import pkgutil
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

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


def read_files(files: Sequence[InputFile], reading: Reading, expected: Expected, findings: Findings) -> Iterator[Batch]:
    """`findings` is complete once the last batch has been taken."""
    first_form = None
    has_rows = False
    for file in files:
        kind = reading.format or format_of(file.location) or DEFAULT
        request = Request(file, reading.model_copy(update={"format": kind}), expected, findings.notes)
        reader: Reader = pkgutil.resolve_name(FORMATS[kind].reader)
        with _opened(request) as stream:
            for batch in reader(stream, request):
                form = _form(batch, kind)
                first_form = first_form or form
                if form != first_form:
                    raise InputError(f"{file.location} holds {form}, but {files[0].location} holds {first_form}")
                findings.is_svmlight = kind == "svmlight"
                for rows in _for_the_store(batch, request, findings):
                    has_rows = True
                    yield rows
    if not has_rows:
        raise InputError(f"{files[0].location} has no rows")


def _for_the_store(batch: Block | ArrowBatch, request: Request, findings: Findings) -> Iterator[Batch]:
    if isinstance(batch, Block):
        yield batch
        return
    from dsvm.data.formats.assembly import assemble  # a matrix has no need of Arrow, which is slow to import

    columns = assemble(batch, request, findings)
    if columns and len(columns[0]):
        yield columns


@contextmanager
def _opened(request: Request) -> Iterator[IO[bytes]]:
    file = request.file.location
    with explained(file, "read"):
        raw = file.open()
    try:
        with raw, compr[compression_of(file)](raw, mode="r") as stream:
            yield stream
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
