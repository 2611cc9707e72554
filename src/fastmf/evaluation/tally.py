"""Measures in a form that adds up over parts of the users."""

from dataclasses import dataclass

from fastmf.backends.dense import Mask


@dataclass(frozen=True, eq=False)
class Tally:
    """A `value` from cases of this total `weight`: the root of their mean `power`.

    For coverage it is instead the share of `weight` items that were `shown`.
    """

    value: float
    weight: float
    power: int = 1
    shown: Mask | None = None

    def __add__(self, other: "Tally") -> "Tally":
        if self.shown is not None and other.shown is not None:
            shown = self.shown | other.shown
            return Tally(int(shown.sum()) / self.weight, self.weight, shown=shown)
        weight = self.weight + other.weight
        total = self.weight * self.value**self.power + other.weight * other.value**self.power
        return Tally((total / weight) ** (1 / self.power), weight, self.power)


@dataclass(frozen=True, eq=False)
class Judgement:
    """Each measure for which there were cases, and the share of the pairs that the model was fitted on."""

    measures: dict[str, Tally]
    overlap: Tally

    def __add__(self, other: "Judgement") -> "Judgement":
        measures = self.measures | other.measures
        for name in self.measures.keys() & other.measures.keys():
            measures[name] = self.measures[name] + other.measures[name]
        return Judgement(measures, self.overlap + other.overlap)
