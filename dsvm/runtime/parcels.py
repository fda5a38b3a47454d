"""Tasks on their way from a crew's lead to its helpers. What every member has, or can make, is only named."""

import io
import itertools
import pickle
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeAlias, TypeVar

import cloudpickle

from dsvm.runtime.tasks import Ready, Ref

T_co = TypeVar("T_co", covariant=True)
INPUT, DERIVED, CONSTANT = range(3)
_serials = itertools.count()


@dataclass(frozen=True)
class Input(Generic[T_co]):
    """A result that Dask has brought to this worker for a task. A crew's members all have the same ones."""

    number: int
    value: T_co

    def get(self) -> T_co:
        return self.value


class Derived(Generic[T_co]):
    """A result that each member makes for itself, when it first needs it."""

    def __init__(self, make: Callable[[], T_co]) -> None:
        self.serial = next(_serials)
        self.make = make
        self._made: list[T_co] = []
        self._lock = threading.Lock()

    def get(self) -> T_co:
        with self._lock:
            if not self._made:
                self._made.append(self.make())
        return self._made[0]


Known: TypeAlias = dict[int, weakref.ref[Derived[object]]]
"""By serial: the derived results whose recipes one helper has."""


class Request(NamedTuple):
    recipes: list[tuple[int, bytes]]  # of derived results that are new to the helper, each after those that it needs
    forgotten: list[int]
    calls: list[bytes]
    seconds_left: float


class _Parcel(NamedTuple):
    payload: bytes
    needs: list[Derived[object]]


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, constants: dict[int, Derived[object]]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.constants = constants
        self.needs: list[Derived[object]] = []

    def persistent_id(self, value: object) -> tuple[int, int] | None:
        if type(value) is Input:
            return INPUT, value.number
        if type(value) is Derived:
            self.needs.append(value)
            return DERIVED, value.serial
        constant = self.constants.get(id(value))
        if constant is None:
            return None
        self.needs.append(constant)
        return CONSTANT, constant.serial


class _CloudPickler(_Pickler, cloudpickle.Pickler):
    """Several times slower, but it can send a user's own functions and classes."""


class Packer:
    """The lead's side."""

    def __init__(self) -> None:
        self._constants: dict[int, Derived[object]] = {}
        self._recipes: weakref.WeakKeyDictionary[Derived[object], _Parcel] = weakref.WeakKeyDictionary()

    def add_constant(self, value: object) -> None:
        """From now on this very object travels to each helper once."""
        if id(value) not in self._constants:
            constant = Derived(Ready(value).get)
            self._recipes[constant] = self._pack(constant.make)
            self._constants[id(value)] = constant

    def request(self, calls: Iterable[Callable[[], object]], known: Known, seconds_left: float) -> Request:
        """For the helper that has the `known` recipes."""
        forgotten = [serial for serial, derived in known.items() if derived() is None]
        for serial in forgotten:
            del known[serial]
        recipes: list[tuple[int, bytes]] = []
        parcels = [self._pack(call) for call in calls]
        for parcel in parcels:
            self._add_recipes(parcel, known, recipes)
        return Request(recipes, forgotten, [parcel.payload for parcel in parcels], seconds_left)

    def _add_recipes(self, parcel: _Parcel, known: Known, recipes: list[tuple[int, bytes]]) -> None:
        for derived in parcel.needs:
            if derived.serial not in known:
                if derived not in self._recipes:
                    self._recipes[derived] = self._pack(derived.make)
                self._add_recipes(self._recipes[derived], known, recipes)
                recipes.append((derived.serial, self._recipes[derived].payload))
                known[derived.serial] = weakref.ref(derived)

    def _pack(self, value: object) -> _Parcel:
        try:
            return self._pack_with(_Pickler, value)
        except (pickle.PicklingError, AttributeError):
            return self._pack_with(_CloudPickler, value)

    def _pack_with(self, kind: type[_Pickler], value: object) -> _Parcel:
        file = io.BytesIO()
        pickler = kind(file, self._constants)
        pickler.dump(value)
        return _Parcel(file.getvalue(), pickler.needs)


class Unpacker:
    """A helper's side."""

    def __init__(self, inputs: Sequence[Ref[object]]) -> None:
        self.is_in_use = False
        self._inputs = inputs
        self._derived: dict[int, Derived[object]] = {}

    def calls(self, request: Request) -> list[Callable[[], object]]:
        self.is_in_use = True
        for serial in request.forgotten:
            del self._derived[serial]
        for serial, payload in request.recipes:
            self._derived[serial] = Derived(self._unpack(payload))
        return [self._unpack(payload) for payload in request.calls]

    def _unpack(self, payload: bytes) -> Callable[[], object]:
        return _Unpickler(payload, self._named).load()

    def _named(self, kind: int, number: int) -> object:
        if kind == INPUT:
            return self._inputs[number]
        return self._derived[number] if kind == DERIVED else self._derived[number].get()


class _Unpickler(pickle.Unpickler):
    def __init__(self, payload: bytes, named: Callable[[int, int], object]) -> None:
        super().__init__(io.BytesIO(payload))
        self.named = named

    def persistent_load(self, name: tuple[int, int]) -> object:
        return self.named(*name)
