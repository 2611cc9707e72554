"""Telling the caller something about their data that they would want to know."""

import sys
import warnings
from types import FrameType


class DataWarning(UserWarning):
    """The call went through, but its result may not be what was meant."""


def warn(message: str) -> None:
    """At the caller's line, however deep in fastmf this is raised."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("fastmf."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, DataWarning, stacklevel=level)
