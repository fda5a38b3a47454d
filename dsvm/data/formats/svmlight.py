"""svmlight text: `label [qid:n] index:value ... [# comment]`, parsed by compiled code a few megabytes at a time."""

# ruff: noqa: SIM109 (numba compiles `in` on a tuple as a loop)

import codecs
import math
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import IO

import numpy as np
from scipy import sparse

from dsvm.data.blocks import Block
from dsvm.data.formats.batches import Request
from dsvm.errors import InputError
from dsvm.jit import compiled, inlined

MAX_INDEX = 100_000_000
MAX_LINE_BYTES = 64 << 20
BATCH_BYTES = 4 << 20

_LABEL, _PAIR, _VALUE, _INDEX, _ORDER = range(1, 6)
_FAULTS = {
    _LABEL: "expected a finite number as the label",
    _PAIR: "expected index:value",
    _VALUE: "expected a finite number as the value",
    _INDEX: f"the feature index is above the limit of {MAX_INDEX:,}",
    _ORDER: "feature indices must rise along a line, without repeats",
}
_TAB, _LF, _CR, _SPACE, _HASH, _PLUS, _MINUS, _POINT, _COLON, _ZERO, _NINE, _E, _CAPITAL_E = b"\t\n\r #+-.:09eE"
_Q, _I, _D = b"qid"
_BEFORE_LABEL = -2  # in place of the last index on a line
_MOST_DIGITS = 10**17  # later digits only move the exponent, so that the number stays within 63 bits
_TOKEN = re.compile(rb"[^ \t\r\n#]*")
_EXACT_POWER = 22  # the highest power of ten that float64 holds exactly
_REACH = 80  # decimal exponents beyond this are left to Python
_EXACT = np.array([float(10**q) for q in range(_EXACT_POWER + 1)])
# 10**q lies in [m, m + 1) * 2**e, where m has exactly 64 bits.
_SHIFTS = [math.floor(q * math.log2(10)) - 63 for q in range(-_REACH, _REACH + 1)]
_MANTISSAS = np.array([int(Fraction(10) ** (i - _REACH) / Fraction(2) ** e) for i, e in enumerate(_SHIFTS)], np.uint64)
_SCALES = np.array([2.0 ** (e + 64) for e in _SHIFTS])


@inlined
def _rounded(digits: int, exponent: int) -> float:
    """digits * 10**exponent, correctly rounded; infinity where 64 bits cannot settle it (after Eisel and Lemire)."""
    if digits <= 1 << 53 and abs(exponent) <= _EXACT_POWER:
        return digits * _EXACT[exponent] if exponent >= 0 else digits / _EXACT[-exponent]
    if digits == 0 or abs(exponent) > _REACH:
        return np.inf
    scale = _SCALES[exponent + _REACH] * 0.5
    slack = 96 if digits >= _MOST_DIGITS else 3  # later digits may have been cut
    while digits < 1 << 62:
        digits *= 2
        scale *= 0.5
    half = np.uint64(32)
    mask = np.uint64(0xFFFFFFFF)
    a = np.uint64(digits) << np.uint64(1)
    b = _MANTISSAS[exponent + _REACH]
    high = (a >> half) * (b >> half) + ((a >> half) * (b & mask) >> half) + ((a & mask) * (b >> half) >> half)
    top = np.int64(high >> np.uint64(1))  # at most `slack` below half the true product
    below = float(top - 1)
    return below * 2.0 * scale if top < (1 << 63) - 128 and below == float(top + slack) else np.inf


@compiled
def _parse(text: np.ndarray, y: np.ndarray, indptr: np.ndarray, indices: np.ndarray, data: np.ndarray,
           starts: np.ndarray, label_starts: np.ndarray) -> tuple[int, int, int]:  # fmt: skip
    """Return (rows, fault, position). `text` ends in a newline. Infinite numbers are to be read again at `starts`."""
    at = rows = count = 0
    previous = _BEFORE_LABEL  # the last index on this line
    while at < len(text):
        c = text[at]
        if c == _SPACE or c == _TAB:
            at += 1
            continue
        if c == _HASH:
            while text[at] != _LF and text[at] != _CR:
                at += 1
            continue
        if c == _LF or c == _CR:
            if previous != _BEFORE_LABEL:
                rows += 1
                indptr[rows] = count
            previous = _BEFORE_LABEL
            at += 1
            continue
        token = at
        index = 0
        is_query = False
        if previous != _BEFORE_LABEL:
            is_query = c == _Q and text[at + 1] == _I and text[at + 2] == _D
            if is_query:
                at += 3
            while _ZERO <= text[at] <= _NINE:
                index = index * 10 + (text[at] - _ZERO)
                if index > MAX_INDEX:
                    return rows, _INDEX, token
                at += 1
            if at == token or text[at] != _COLON:
                return rows, _PAIR, token
            if index <= previous and not is_query:
                return rows, _ORDER, token
            at += 1

        start = at
        negative = text[at] == _MINUS
        if negative or text[at] == _PLUS:
            at += 1
        digits = exponent = seen = point = 0
        while True:
            c = text[at]
            if _ZERO <= c <= _NINE:
                seen = 1
                if digits < _MOST_DIGITS:
                    digits = digits * 10 + (c - _ZERO)
                    exponent -= point
                else:
                    exponent += 1 - point
            elif c == _POINT and point == 0:
                point = 1
            else:
                break
            at += 1
        if seen and (c == _E or c == _CAPITAL_E):
            at += 1
            sign = -1 if text[at] == _MINUS else 1
            if text[at] == _MINUS or text[at] == _PLUS:
                at += 1
            power = seen = 0
            while _ZERO <= text[at] <= _NINE:
                power = min(power * 10 + (text[at] - _ZERO), 10**12)
                seen = 1
                at += 1
            exponent += sign * power
        c = text[at]
        if not seen or not (c == _SPACE or c == _LF or c == _CR or c == _TAB or c == _HASH):
            return rows, _LABEL if previous == _BEFORE_LABEL else _VALUE, token
        value = _rounded(digits, exponent) * (-1.0 if negative else 1.0)

        if previous == _BEFORE_LABEL:
            y[rows] = value
            label_starts[rows] = start
            previous = -1
        elif not is_query:
            indices[count] = previous = index
            data[count] = value
            starts[count] = start
            count += 1
    return rows, 0, at


def _token(text: bytes, at: int) -> bytes:
    return _TOKEN.match(text, at).group()  # type: ignore[union-attr]


def _lines(text: bytes, stop: int) -> int:
    return text.count(b"\n", 0, stop) or text.count(b"\r", 0, stop)


def _block(text: bytes, name: str, lines_before: int) -> tuple[Block, int]:
    """The rows, and the number of lines."""

    def refuse(fault: int, at: int) -> InputError:
        found = _token(text, at)[:40].decode(errors="replace")
        hint = " (for a table, set data.format: csv)" if fault <= _PAIR and not lines_before and not rows else ""
        line = lines_before + _lines(text, at) + 1
        return InputError(f"{name}, line {line}: {_FAULTS[fault]}, found {found!r}{hint}")

    max_rows = len(text) // len("1\n") + 1  # untouched pages cost nothing
    max_entries = len(text) // len(" 1:1") + 1
    y = np.empty(max_rows)
    label_starts = np.empty(max_rows, np.int32)
    indptr = np.empty(max_rows + 1, np.int32)
    data = np.empty(max_entries)
    indices = np.empty(max_entries, np.int32)
    starts = np.empty(max_entries, np.int32)
    indptr[0] = 0
    raw = np.frombuffer(text, np.uint8)
    rows, fault, at = _parse(raw, y, indptr, indices, data, starts, label_starts)
    if fault:
        raise refuse(fault, at)
    y = y[:rows]
    indptr = indptr[: rows + 1]
    indices = indices[: indptr[-1]]
    data = data[: indptr[-1]]
    for values, places, fault in ((y, label_starts, _LABEL), (data, starts, _VALUE)):
        for i in np.flatnonzero(np.isinf(values)).tolist():
            values[i] = number = float(_token(text, places[i]))
            if math.isinf(number):
                raise refuse(fault, places[i])
    X = sparse.csr_array((data, indices, indptr), shape=(rows, int(indices.max(initial=1)) + 1))
    return Block(X, np.arange(rows), y), int(np.count_nonzero(raw == _LF))


def read(file: IO[bytes], request: Request) -> Iterator[Block]:
    return read_svmlight(file, request.name)


def read_svmlight(file: IO[bytes], name: str) -> Iterator[Block]:
    """Blocks whose columns are the indices as written, each as wide as its own highest index."""
    lines = 0
    rest = file.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
    while True:
        more = file.read(BATCH_BYTES)
        text = rest + (more or b"\n")
        cut = text.rfind(b"\n") + 1 or text.rfind(b"\r") + 1
        if len(text) - cut > MAX_LINE_BYTES:
            raise InputError(f"{name}, line {lines + 1}: longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
        text, rest = text[:cut], text[cut:]
        block, count = _block(text, name, lines)
        lines += count or _lines(text, cut)
        if len(block):
            yield block
        if not more:
            return
