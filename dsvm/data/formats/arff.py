"""Weka's ARFF, dense or sparse.

The parser is liac-arff, in the copy that scikit-learn maintains for OpenML. SciPy's reads neither strings, nor sparse
rows, nor a file in parts.
"""

import io
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import IO

from sklearn.externals import _arff as liac_arff

from dsvm.data.formats.arrow import column_of
from dsvm.data.formats.batches import ArrowBatch, Request, batch_rows

_ATTRIBUTE = r"""(?i)^(\s*@attribute\s+(?:"[^"]*"|'[^']*'|\S+)\s+)"""


def read(file: IO[bytes], request: Request) -> Iterator[ArrowBatch]:
    lines = _plainly_typed(io.TextIOWrapper(file, request.reading.encoding))
    try:
        content = liac_arff.load(lines, return_type=liac_arff.DENSE_GEN)
        names = [name for name, _ in content["attributes"]]
        for rows in iter(lambda: list(itertools.islice(content["data"], batch_rows(len(names)))), []):
            yield ArrowBatch(names, [column_of(values) for values in zip(*rows, strict=True)])
    except liac_arff.ArffException as error:
        raise ValueError(str(error).replace(", at line -1", "").replace(" in line -1", "")) from None


def _plainly_typed(lines: Iterable[str]) -> Iterator[str]:
    """liac-arff refuses dates and tabs in the header, and cuts the fraction off an integer, which Weka keeps."""
    for line in lines:
        if line.lstrip().startswith("@"):
            line = re.sub(_ATTRIBUTE + r"date\b.*", r"\1string", line.lstrip().replace("\t", " "))
            line = re.sub(_ATTRIBUTE + r"(integer|real|numeric)\b.*", r"\1numeric", line)
        yield line
