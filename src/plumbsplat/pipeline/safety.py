"""Keeping a long run's work: checkpoints as it goes, and stopping at a step's end when asked to."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from plumbsplat.pipeline.job import Job
from plumbsplat.progress import Reporter
from plumbsplat.train.checkpoint import write_checkpoint

SECONDS_BETWEEN = 30.0
MOST_SHARE = 0.02
"""Of a run's time that may go to checkpoints."""


class Keeper:
    """A checkpoint that cannot be written leaves the last one, and the run goes on."""

    def __init__(self, path: Path, job: Job, report: Reporter) -> None:
        self._path, self._job, self._report, self._recipe = path, job, report, job.recipe.stored(job.capture)
        self._due = 0.0

    def keep_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.keep()

    def keep(self) -> None:
        began = time.monotonic()
        try:
            write_checkpoint(self._path, self._job.trainer, self._job.course, self._recipe)
        except OSError as error:
            self._report.say(f"{self._path} could not be written ({error.strerror}); make room before training ends.")
        self._due = time.monotonic() + max(SECONDS_BETWEEN, (time.monotonic() - began) / MOST_SHARE)


@contextmanager
def interruptible() -> Iterator[None]:
    """SIGTERM raises KeyboardInterrupt, as Ctrl-C does."""
    with _handling([signal.SIGTERM], signal.default_int_handler):
        yield


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Ctrl-C or SIGTERM sets the event, instead of ending the program. A second one acts as it usually would."""
    asked = threading.Event()

    def ask(*_: object) -> None:
        asked.set()
        handling.close()

    with ExitStack() as handling:
        handling.enter_context(_handling([signal.SIGINT, signal.SIGTERM], ask))
        yield asked


@contextmanager
def _handling(numbers: list[signal.Signals], handler: Callable[..., object]) -> Iterator[None]:
    """Only the main thread can handle signals."""
    is_main = threading.current_thread() is threading.main_thread()
    usual = {number: signal.signal(number, handler) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, before in usual.items():
            signal.signal(number, before)
