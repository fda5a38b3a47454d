"""Strings in a graph."""

from collections.abc import Mapping

import numpy as np

from dsvm.model.onnx.graph import ML, Value, op, ops, tensor

NOTHING = "nan", "None", "<NA>", "NaT"  # what onnxruntime makes of Python's empty cells in an array of strings


def rows_of(table: Value, at: Value, width: int) -> Value:
    """Cell by cell, because onnxruntime's Gather copies only the first string of each row."""
    return table.reshape(-1).take(at.reshape(-1, 1) * width + np.arange(width))


def _split(words: Value, sentinel: str, **attributes: object) -> Value:
    """[word, piece]. StringSplit's result is as wide as its longest row, which the `sentinel` makes certain."""
    pieces, _ = ops("StringSplit", 2, op("Concat", words, [sentinel], axis=0), **attributes)
    return op("Slice", pieces, [0], [-1])


def trimmed(words: Value) -> Value:
    """A vector of words, without the spaces around them."""
    return _split(words, "-", maxsplit=0).take(0, axis=1)


def cut(words: Value, delimiter: str) -> tuple[Value, Value]:
    """What comes before each word's first `delimiter`, and what comes after it; "" if it has none."""
    pieces = _split(words, f"0{delimiter}0", delimiter=delimiter, maxsplit=1)
    return pieces.take(0, axis=1), pieces.take(1, axis=1)


def lowered(words: Value) -> Value:
    """The letters of ASCII only: no other locale is on every machine. StringNormalizer refuses an empty vector."""
    some = op("Concat", words, ["-"], axis=0)
    return op("Slice", op("StringNormalizer", some, case_change_action="LOWER", locale="C"), [0], [-1])


def lower_ascii(word: str) -> str:
    """What `lowered` makes of it."""
    return word.encode().lower().decode()


def looked_up(keys: Value, table: Mapping[str, int] | Mapping[float, int], default: int) -> Value:
    return op(
        "LabelEncoder",
        keys,
        domain=ML,
        keys_tensor=tensor(np.array(list(table), object if isinstance(next(iter(table)), str) else float)),
        values_tensor=tensor(list(table.values())),
        default_tensor=tensor([default]),
    )
