"""From Python values to Arrow columns, and from those to cells."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dsvm.data.cells import CODE, LEAST_CODE, NUMBER, Cells


def column_of(values: Sequence[object]) -> pa.Array:
    """Values of several types become text, in which `parse_cells` finds the numbers again."""
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        if any(isinstance(value, list | dict) for value in values):
            return pa.nulls(len(values), pa.list_(pa.string()))
        return pa.array([None if value is None else str(value) for value in values], pa.string())


def holds_lists(kind: pa.DataType) -> bool:
    """Of numbers."""
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_null
    return is_list and any(test(kind.value_type) for test in tests)


def _parse_lists(column: pa.Array) -> Cells:
    """A list with nothing in it is an empty cell."""
    lengths = pc.fill_null(pc.list_value_length(column), 0).to_numpy()
    is_filled = lengths > 0
    if not is_filled.any():
        return Cells.blank(len(column))
    if np.ptp(lengths[is_filled]):
        raise pa.ArrowInvalid("its lists differ in length")
    lists = np.full((len(column), lengths.max()), np.nan)
    lists[is_filled] = _floats(pc.list_flatten(column)).reshape(-1, lists.shape[1])
    lists[np.isinf(lists)] = np.nan
    return Cells(np.full(len(column), np.nan), lists=lists)


def parse_cells(column: pa.Array, decimal: str = ".", verbatim: bool = False) -> Cells:
    """`verbatim` keeps the spelling of numbers too. A column that has no cells raises `pa.ArrowException`.

    Those are the binary ones, and the nested ones other than lists of numbers of one length.
    """
    if holds_lists(column.type):
        return _parse_lists(column)
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        numbers = _floats(column)
        least_word = np.inf if pa.types.is_floating(column.type) else LEAST_CODE
        if not (np.abs(numbers) >= least_word).any():
            return Cells(numbers)
    words = pc.utf8_trim_whitespace(pc.cast(column, pa.large_string()))
    nothing = pa.scalar(None, words.type)
    words = pc.if_else(pc.equal(words, ""), nothing, words)
    numbers = _numbers(words, decimal)
    has_text = _flags(pc.is_valid(words))
    if not verbatim:
        has_text = has_text & np.isnan(numbers)
    if (numbers == np.rint(numbers)).any():
        has_text = has_text | _flags(pc.match_substring_regex(words, CODE))
    if not has_text.any():
        return Cells(numbers)
    text = pc.fill_null(pc.if_else(pa.array(has_text), words, nothing), "")
    return Cells(numbers, text.to_numpy(zero_copy_only=False))


def _numbers(words: pa.Array, decimal: str) -> np.ndarray:
    if decimal == ",":  # a point may then group thousands, so such a cell stays a word
        words = pc.replace_substring(pc.replace_substring(words, ".", "_"), ",", ".")
    try:
        numbers = _floats(words)
    except pa.ArrowInvalid:
        words = pc.replace_substring(words, "\N{MINUS SIGN}", "-")
        numbers = _floats(pc.if_else(pc.match_substring_regex(words, NUMBER), words, pa.scalar(None, words.type)))
    numbers[np.isinf(numbers)] = np.nan
    return numbers


def _floats(values: pa.Array) -> np.ndarray:
    return np.array(pc.cast(values, pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _flags(values: pa.Array) -> np.ndarray:
    return pc.fill_null(values, False).to_numpy(zero_copy_only=False)
