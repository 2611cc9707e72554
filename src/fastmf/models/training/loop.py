"""The one fit loop: epochs, history, early stopping, checkpoints and progress."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from fastmf._system.progress import progress
from fastmf.models.fitted.state import Fitted
from fastmf.models.training.base import Training
from fastmf.models.training.checkpoint import Checkpoint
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
    checkpoint: Checkpoint | None = None

    history: list[Record] = field(default_factory=list, init=False)
    best: Fitted | None = field(default=None, init=False)
    best_cost: float = field(default=math.inf, init=False)
    best_epoch: int = field(default=0, init=False)
    halted: bool = field(default=False, init=False)  # by the callback

    def run(self, training: Training, label: str) -> tuple[Fitted, list[Record]]:
        """The last epoch's model or, given a holdout, the best one's; and a record of each epoch."""
        with progress(label, self.epochs, " epochs", self.verbose) as advance:
            if self.checkpoint is not None and self.checkpoint.resumes:
                self._resume(training, self.checkpoint)
                advance(len(self.history))
            while not self._is_over(training):
                record = self._epoch(training)
                advance(1, ", ".join(f"{name} {value:.5g}" for name, value in list(record.items())[2:]))
                self._ask_callback()
                if self.checkpoint is not None:
                    self._save(training, self.checkpoint)
        training.finish()
        baseline = training.baseline[0] if training.RATINGS else []
        training.backend.release()
        fitted = self.best or training.result(final=True)
        for side, biases in zip(fitted.factors.sides, baseline, strict=False):
            side.extras["baseline"] = biases[:, None]
        return fitted, self.history

    def _epoch(self, training: Training) -> Record:
        epoch, loss = len(self.history) + 1, training.step()
        record = {"epoch": epoch, "seconds": perf_counter() - self.began, "loss": loss}
        if self.holdout is not None:
            fitted = training.result(final=False)
            record[f"validation_{self.holdout.metric}"], cost = self.holdout.measure(fitted.factors)
            if cost < self.best_cost:
                self.best, self.best_cost, self.best_epoch = fitted, cost, epoch
            self.began = perf_counter() - record["seconds"]
        self.history.append(record)
        return record

    def _ask_callback(self) -> None:
        self.halted = self.callback is not None and bool(self.callback(dict(self.history[-1])))

    def _is_over(self, training: Training) -> bool:
        done = len(self.history)
        return done > 0 and (
            self.halted
            or done >= (self.epochs or training.MAX_EPOCHS)
            or (self.best is not None and done - self.best_epoch >= PATIENCE)
            or (self.epochs is None and training.converged)
        )

    def _save(self, training: Training, checkpoint: Checkpoint) -> None:
        checkpoint.notes |= {
            "learned": {
                name: x for name, x in training.learned().items() if isinstance(x, int | float | str)
            },
            "loop": {name: getattr(self, name) for name in ("history", "best_cost", "best_epoch", "halted")},
        }
        checkpoint.save(training=training, best=self.best)

    def _resume(self, training: Training, checkpoint: Checkpoint) -> None:
        vars(self).update(checkpoint.notes["loop"])
        checkpoint.restore("training", training)
        if self.best_epoch:
            self.best = checkpoint.restore("best", training.result(final=False))
        self.began -= self.history[-1]["seconds"]
        if self.halted:  # This run may have another callback, or none.
            self._ask_callback()
