"""The one fit loop: epochs, history, early stopping and progress."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from fastmf._system.progress import progress
from fastmf.models.training import Fitted, Training
from fastmf.scoring.holdout import Holdout

Record = dict[str, Any]
PATIENCE = 4  # epochs without a better validation score


@dataclass
class Loop:
    epochs: int | None
    holdout: Holdout | None
    callback: Callable[[Record], Any] | None
    verbose: bool | None
    began: float

    def run(self, training: Training, label: str) -> tuple[Fitted, list[Record]]:
        """The last epoch's model or, given a holdout, the best one's; and a record of each epoch."""
        history: list[Record] = []
        best, best_cost, best_epoch = None, math.inf, 0
        with progress(label, self.epochs, " epochs", self.verbose) as advance:
            for epoch in range(1, (self.epochs or training.MAX_EPOCHS) + 1):
                loss = training.step()
                if not math.isfinite(loss):
                    raise ValueError(
                        f"the fit overflowed in epoch {epoch}: the values, the weights or the parameters "
                        "span too wide a range for 32-bit floats"
                    )
                record = {"epoch": epoch, "seconds": perf_counter() - self.began, "loss": loss}
                if self.holdout is not None:
                    fitted = training.result(final=False)
                    record[f"validation_{self.holdout.metric}"], cost = self.holdout.measure(fitted.factors)
                    if cost < best_cost:
                        best, best_cost, best_epoch = fitted, cost, epoch
                    self.began = perf_counter() - record["seconds"]
                history.append(record)
                advance(1, ", ".join(f"{name} {value:.5g}" for name, value in list(record.items())[2:]))
                if (
                    (self.callback is not None and self.callback(dict(record)))
                    or (best is not None and epoch - best_epoch >= PATIENCE)
                    or (self.epochs is None and training.converged)
                ):
                    break
        training.backend.release()
        return best or training.result(final=True), history
