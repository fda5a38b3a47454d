"""Three or more classes: from a value for each pair to votes and probabilities, as `dsvm.model.pairwise` has it."""

import numpy as np

from dsvm.model.onnx.graph import Output, Value, op, scan
from dsvm.model.pairwise import TINY


class Pairs:
    """The pairs in LIBSVM's order, and as a table of [class, rival], where a class's rivals are the others in order."""

    def __init__(self, n_classes: int) -> None:
        self.n_classes = n_classes
        self.first, self.second = np.triu_indices(n_classes, 1)

    def rival(self, pair: np.ndarray, own: np.ndarray) -> np.ndarray:
        other = self.first[pair] + self.second[pair] - own
        return np.where(other > own, other - 1, other)

    @property
    def places(self) -> np.ndarray:
        """[side, pair]: where in the flattened table each pair is."""
        pairs = np.arange(len(self.first))
        return np.array([own * (self.n_classes - 1) + self.rival(pairs, own) for own in (self.first, self.second)])

    def by_class(self, for_first: Value, for_second: Value) -> Value:
        """[class, row]: the sum of what each class gets from its pairs, given as [pair, row]."""
        table = self.places.ravel().argsort().reshape(self.n_classes, -1)
        return op("Concat", for_first, for_second, axis=0).take(table).sum(1)

    def votes(self, values: Value) -> Value:
        wins = op("Greater", values, 0.0).astype(np.float64)
        return self.by_class(wins, op("Sub", 1.0, wins))

    def confidence(self, values: Value) -> Value:
        """What is added to the votes to break their ties."""
        sums = self.by_class(values, op("Neg", values))
        return sums / ((op("Abs", sums) + 1.0) * 3.0)

    def coupled(self, of_first: Value) -> Value:
        """[row, class], from each pair's probability of its first class as [row, pair]."""
        n_pairs = len(self.first)
        table = np.full((self.n_classes, self.n_classes), 2 * n_pairs)  # the diagonal takes the padding's zero
        table[self.first, self.second] = np.arange(n_pairs)
        table[self.second, self.first] = n_pairs + np.arange(n_pairs)
        both = op("Pad", op("Concat", of_first, op("Sub", 1.0, of_first), axis=1), [0, 0, 0, 1])
        R = both.take(table, axis=1)
        squares = (R * R).sum(1, keepdims=True)
        Q = op("Sub", 1.0, R * both.take(table.T, axis=1)) + squares * np.eye(self.n_classes)
        p = op("Max", _solved(op("Pad", Q, [0, 0, 0, 0, 0, 1], 1.0), self.n_classes), TINY)
        return p / p.sum(1, keepdims=True)


def _solved(system: Value, n: int) -> Value:
    """Gauss-Jordan elimination on [row, n, n + 1], since ONNX has no solver. Q is definite, so it needs no pivoting."""
    state = Output(system, np.dtype(np.float64), (n, n + 1))

    def eliminate(system: Value, pivot: Value) -> list[Output]:
        line = system.take(pivot, axis=1)
        multiples = system.take(pivot, axis=2) - op("Gather", np.eye(n), pivot, axis=1)
        return [state._replace(value=system - op("MatMul", multiples, line / line.take(pivot, axis=2)))]

    (reduced,) = scan(eliminate, [state], np.arange(n)[:, None])
    return reduced.take(n, axis=2)
