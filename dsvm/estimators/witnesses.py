"""The multipliers of a model on a basis: into the arrays that it keeps of them, and back for `verify`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dsvm.cascade.door import Guess, Multipliers, RestrictedSolution
from dsvm.data.blocks import Block, Matrix
from dsvm.estimators.solutions import guesses_of
from dsvm.kernels.choice import backend_for
from dsvm.kernels.kernel import Kernel
from dsvm.kernels.rows import Weights
from dsvm.kernels.span import centre_gram
from dsvm.model.expansion import Expansion
from dsvm.model.model import Model
from dsvm.model.witness import LEVELS, Witness
from dsvm.solver.smoothing import Smoothing
from dsvm.solver.variables import GROUPS, Variables


class Restricted(NamedTuple):
    """One output of a model on a basis, in the units of β."""

    kernel: Kernel
    centres: Block
    coefficients: np.ndarray
    multipliers: Multipliers

    def examine(self, block: Block, v: Variables) -> tuple[Variables, np.ndarray]:
        """A block's variables with their β and gradient, and their part of Kβ at the centres."""
        rows = v.key >> 1
        reference = self.multipliers.reference
        functions = [self.coefficients] if reference is None else [self.coefficients, reference[:-GROUPS]]
        values = self._product(block.X[rows], self.centres, np.column_stack(functions))
        v = self.multipliers.given_to(v, values[:, 0], values[:, -1])
        return v, self._product(self.centres.X, block.take(rows), v.beta[:, None])[:, 0]

    def mismatch(self, at_centres: np.ndarray) -> float:
        """The function is the projection of Kβ if the two agree at the centres."""
        centres = self.centres
        if not len(centres):
            return 0.0
        backend = backend_for(self.kernel, centres.X)
        prepared = backend.prepare(centres.X, np.arange(len(centres)), centres.ids, np.float64)
        own = centre_gram(backend, prepared) @ self.coefficients
        return float(np.abs(own - at_centres).max())

    def _product(self, X: Matrix, sources: Block, W: np.ndarray) -> np.ndarray:
        expansion = Expansion(self.kernel, X.shape[1], [sources], Weights.dense(W), np.zeros(W.shape[1]))
        return expansion(X, pruned=False)


def witness_of(solution: RestrictedSolution) -> Witness:
    references = []
    levels = np.zeros((len(solution.support), LEVELS))
    for q, (centres, multipliers) in enumerate(zip(solution.support, solution.multipliers, strict=True)):
        if multipliers.reference is None:
            references.append(np.zeros(centres.size))
        else:
            references.append(multipliers.reference[:-GROUPS])
            levels[q] = *multipliers.reference[-GROUPS:], *multipliers.smoothing
    names = [multipliers.listed.name for multipliers in solution.multipliers]
    betas = [multipliers.listed.beta for multipliers in solution.multipliers]
    counts = np.array([len(each) for each in names], np.int64)
    return Witness(np.concatenate(references), levels, counts, np.concatenate(names), np.concatenate(betas))


def _multipliers_of(witness: Witness, W: Weights) -> list[Multipliers]:
    """For a model with the coefficients W."""
    listed = map(Guess, _split(witness.names, witness.counts), _split(witness.beta, witness.counts))
    references = _split(witness.reference, _counts(W, witness))
    found = []
    for guess, reference, levels in zip(listed, references, witness.levels, strict=True):
        smoothing = Smoothing(*levels[GROUPS:])
        point = np.concatenate([reference, levels[:GROUPS]])
        found.append(Multipliers(guess, point, smoothing) if smoothing.width else Multipliers(guess))
    return found


def split_by_output(model: Model) -> list[Restricted]:
    """Of a model that has a witness."""
    assert model.witness is not None
    expansion = model.expansion
    vectors = Block(expansion.vectors(), model.ids)
    rows = _split(expansion.W.row[expansion.W.column.argsort(kind="stable")], _counts(expansion.W, model.witness))
    return [
        Restricted(expansion.kernel, vectors.take(own), guess.beta, multipliers)
        for own, guess, multipliers in zip(
            rows, guesses_of(model), _multipliers_of(model.witness, expansion.W), strict=True
        )
    ]


def _counts(W: Weights, witness: Witness) -> np.ndarray:
    return np.bincount(W.column, minlength=len(witness.counts))


def _split(values: np.ndarray, counts: np.ndarray) -> Sequence[np.ndarray]:
    return np.split(values, counts.cumsum()[:-1])
