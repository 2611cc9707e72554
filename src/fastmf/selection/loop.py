"""The one loop that runs epochs: for `fit`, for the search for "auto", and for `tune`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter

import numpy as np

from fastmf._system.progress import progress
from fastmf.fitted.factors import Factors
from fastmf.fitted.fitted_model import Record
from fastmf.selection.checkpoint import Checkpoint
from fastmf.selection.holdout import Holdout
from fastmf.selection.training import Training, check_finite

PATIENCE = 4  # epochs without a better validation score

Callback = Callable[[Record], bool | None]
Until = Callable[[Training, list[float]], bool]


@dataclass
class Course:
    """How a run has gone so far."""

    history: list[Record] = field(default_factory=list)
    best: Factors | None = None  # by the holdout
    best_cost: float | None = None
    best_epoch: int = 0
    halted: bool = False  # by the callback


@dataclass
class Loop:
    """One run, with all that may watch it or end it early. `Loop()` just runs the epochs."""

    holdout: Holdout | None = None
    callback: Callback | None = None
    checkpoint: Checkpoint | None = None
    label: str = ""
    verbose: bool | None = False
    began: float = field(default_factory=perf_counter)
    course: Course = field(default_factory=Course, init=False)

    def fit(self, training: Training, epochs: int | None) -> Factors:
        """The last epoch's scorer or, given a holdout, the best one's."""
        self.run(training, epochs)
        training.finish()
        return self.course.best or training.result(final=True)

    def run(self, training: Training, epochs: int | None, until: Until | None = None) -> None:
        """So many `epochs`, or until the training has converged. `until` also gets this run's losses."""
        with progress(self.label, epochs, " epochs", self.verbose) as advance:
            if self.checkpoint is not None and self.checkpoint.resumes:
                self._resume(training, self.checkpoint)
                advance(len(self.course.history))
            while not self._is_over(training, epochs, until):
                record = self._epoch(training)
                scores = list(record.items())[2:]
                advance(1, ", ".join(f"{name} {value:.5g}" for name, value in scores))
                self._ask_callback()
                if self.checkpoint is not None:
                    self.checkpoint.save(training, self.course)

    def _epoch(self, training: Training) -> Record:
        course = self.course
        with np.errstate(all="ignore"):
            loss = training.epoch()
        check_finite(loss)
        training.losses.append(loss)
        epoch = len(course.history) + 1
        record = {"epoch": epoch, "seconds": perf_counter() - self.began, "loss": loss}
        if self.holdout is not None:
            scorer = training.result(final=False)
            record[f"validation_{self.holdout.metric}"], cost = self.holdout.measure(scorer)
            if cost < (math.inf if course.best_cost is None else course.best_cost):
                course.best, course.best_cost, course.best_epoch = scorer, cost, epoch
            self.began = perf_counter() - record["seconds"]  # Scoring is no part of the fit's time.
        course.history.append(record)
        return record

    def _ask_callback(self) -> None:
        if self.callback is None:
            self.course.halted = False
        else:
            self.course.halted = bool(self.callback(dict(self.course.history[-1])))

    def _is_over(self, training: Training, epochs: int | None, until: Until | None) -> bool:
        course = self.course
        done = len(course.history)
        if done == 0:
            return False
        if course.halted or done >= (epochs or training.MAX_EPOCHS):
            return True
        if course.best is not None and done - course.best_epoch >= PATIENCE:
            return True
        if until is not None:
            return until(training, training.losses[-done:])
        return epochs is None and training.converged

    def _resume(self, training: Training, checkpoint: Checkpoint) -> None:
        self.course = checkpoint.restore(training, Course)
        self.began -= self.course.history[-1]["seconds"]
        if self.course.halted:  # This run may have another callback, or none.
            self._ask_callback()
