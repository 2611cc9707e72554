"""Progress bars on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(
    label: str, total: int | None, unit: str, verbose: bool | None = None
) -> Iterator[Callable[..., None]]:
    """Yield `advance(steps, note="")`. With `verbose=None` a bar shows on a terminal, once a step is slow."""
    if not (verbose or (verbose is None and sys.stderr is not None and sys.stderr.isatty())):
        yield lambda steps, note="": None
        return

    from tqdm import tqdm

    scaled = total is not None and total >= 10_000
    delay = 0 if verbose else 0.5
    with tqdm(desc=label, total=total, unit=unit, unit_scale=scaled, delay=delay, leave=bool(verbose)) as bar:

        def advance(steps: int, note: str = "") -> None:
            bar.set_postfix_str(note, refresh=False)
            bar.update(steps)

        yield advance
