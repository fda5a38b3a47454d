"""What a model stores about each of its input columns."""

from typing import Annotated, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, model_validator

Kind: TypeAlias = Literal["number", "category", "date", "list", "words"]
Cycle: TypeAlias = Literal["year", "week", "day"]
STRICT = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)
REST = "(other)"  # in the names of encoded columns


class Calendar(BaseModel):
    """A date becomes its distance from `origin` in years, and then the sine and the cosine of each cycle."""

    model_config = STRICT

    format: str | None = None  # for `strptime`; ISO 8601 is always understood
    origin: float  # the training mean, in days since 1970
    cycles: tuple[Cycle, ...] = ()
    imputes: bool = True  # an empty cell is zero in all the parts, or else refused

    @property
    def parts(self) -> list[str]:
        return ["trend", *(f"{cycle} {wave}" for cycle in self.cycles for wave in ("sine", "cosine"))]


class Vector(BaseModel):
    """A list of numbers of a fixed length."""

    model_config = STRICT

    mean: Annotated[tuple[float, ...], Field(min_length=1)]
    imputes: bool = True  # an empty cell or place takes the mean, or else is refused


class Vocabulary(BaseModel):
    """Text becomes what scikit-learn's `TfidfVectorizer` makes of it by default, with these terms and weights."""

    model_config = STRICT

    terms: Annotated[tuple[str, ...], Field(min_length=1)]
    idf: tuple[Annotated[float, Field(gt=0)], ...]

    @model_validator(mode="after")
    def _consistent(self) -> "Vocabulary":
        if not len(set(self.terms)) == len(self.terms) == len(self.idf):
            raise ValueError("the terms do not fit their weights")
        return self


class Feature(BaseModel):
    """One input column. It holds numbers, unless one of `categories`, `calendar`, `vector` and `vocabulary` is set."""

    model_config = STRICT

    name: str
    mean: float | None = None  # what an empty cell among numbers takes; None refuses one
    categories: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    has_rest: bool = False  # a column after the categories stands for every other value
    calendar: Calendar | None = None
    vector: Vector | None = None
    vocabulary: Vocabulary | None = None

    @model_validator(mode="after")
    def _consistent(self) -> "Feature":
        if sum(form is not None for form in (self.categories, self.calendar, self.vector, self.vocabulary)) > 1:
            raise ValueError("a column is of two kinds")
        if self.categories and len(set(self.categories)) < len(self.categories):
            raise ValueError("a category is listed twice")
        return self

    @property
    def kind(self) -> Kind:
        if self.categories is not None:
            return "category"
        if self.calendar is not None:
            return "date"
        if self.vector is not None:
            return "list"
        return "number" if self.vocabulary is None else "words"

    @property
    def width(self) -> int:
        """How many encoded columns it makes."""
        if self.categories is not None:
            return len(self.categories) + 1 if self.has_rest else len(self.categories)
        if self.calendar is not None:
            return len(self.calendar.parts)
        if self.vector is not None:
            return len(self.vector.mean)
        return 1 if self.vocabulary is None else len(self.vocabulary.terms)

    @property
    def filler(self) -> float | tuple[float, ...] | None:
        """What an empty number, date or list takes before scaling. None refuses it."""
        if self.calendar is not None:
            return 0.0 if self.calendar.imputes else None
        if self.vector is not None:
            return self.vector.mean if self.vector.imputes else None
        return self.mean

    @property
    def encoded_names(self) -> list[str]:
        if self.categories is not None:
            return [f"{self.name}={category}" for category in (*self.categories, REST)[: self.width]]
        if self.calendar is not None:
            return [f"{self.name}:{part}" for part in self.calendar.parts]
        if self.vector is not None:
            return [f"{self.name}[{place}]" for place in range(self.width)]
        return [self.name] if self.vocabulary is None else [f"{self.name}:{term}" for term in self.vocabulary.terms]
