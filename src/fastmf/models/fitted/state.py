"""What a fit leaves behind."""

from dataclasses import dataclass, field
from typing import Any

from fastmf.scoring.factors import Factors


@dataclass(frozen=True, eq=False)
class Fitted:
    """The factors, and what else the method learned: numbers, text and arrays by name."""

    factors: Factors
    learned: dict[str, Any] = field(default_factory=dict)
