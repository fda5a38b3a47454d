"""Training rows seen through a feature map, which is how string and Fisher kernels reach the cascade."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol, runtime_checkable

from dsvm.data.blocks import Block, Piece, Source
from dsvm.data.location import Location
from dsvm.estimators.containers import as_matrix
from dsvm.kernels.maps import FeatureMap
from dsvm.planner.models import FEATURE_GROWTH, LEARNING_PIECE_BYTES


def learn(features: FeatureMap, rows: Block | Source) -> FeatureMap:
    if isinstance(rows, Block):
        return features.learn([rows.X])
    return features.learn(piece.load().X for piece in rows.pieces(LEARNING_PIECE_BYTES))


def with_features(rows: Block | Source, features: FeatureMap | None) -> Block | Source:
    if features is None:
        return rows
    return _mapped(rows, features) if isinstance(rows, Block) else _MappedSource(rows, features)


def _mapped(block: Block, features: FeatureMap) -> Block:
    return Block(as_matrix(features.transform(block.X)), block.ids, block.y, block.weight)


@runtime_checkable
class _Remote(Protocol):
    """A piece that lies on a worker, and is best changed there."""

    def then(self, function: partial[Block]) -> Piece: ...


@dataclass(frozen=True)
class _MappedPiece:
    piece: Piece
    features: FeatureMap

    def load(self) -> Block:
        return _mapped(self.piece.load(), self.features)


@dataclass(frozen=True)
class _MappedSource:
    source: Source
    features: FeatureMap

    @property
    def n_rows(self) -> int:
        return self.source.n_rows

    @property
    def n_expected(self) -> int:
        return getattr(self.source, "n_expected", 0)

    @property
    def n_features(self) -> int:
        return self.source.n_features

    @property
    def paths(self) -> Sequence[Location]:
        return self.source.paths

    def pieces(self, max_bytes: int) -> Sequence[Piece]:
        return [self._mapped(piece) for piece in self.source.pieces(max_bytes // FEATURE_GROWTH)]

    def _mapped(self, piece: Piece) -> Piece:
        if isinstance(piece, _Remote):
            return piece.then(partial(_mapped, features=self.features))
        return _MappedPiece(piece, self.features)
