"""All workers as the crew of a split job. The one that holds the job gives the orders, and works on them too."""

import hashlib
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

from jobstore.database.rows import JobRow, StepRow
from jobstore.store import JobStore
from tilelabel.errors import KINDS, TilelabelError
from tilelabel.pipeline.context import Bench
from tilelabel.pipeline.tasks import Answered, Order
from tilelabel.runtime.progress import OnProgress
from worker.attempts import patiently
from worker.lease import JobLostError
from worker.scratch import StepsLostError

WAVE_REGIONS = 32  # so about as many workers can share a set of tiles
POLL_SECONDS = 0.05


class SharedCrew:
    """Answers stay in the database, so after a crash the orders that were carried out are answered at once."""

    def __init__(
        self,
        store: JobStore,
        job: JobRow,
        bench: Bench,
        on_progress: OnProgress,
        work: Callable[[], bool],
        call_help: Callable[[], None],
    ) -> None:
        """`work` does one of the job's steps, if any is free."""
        self._steps, self._job, self.bench = store.steps, job, bench
        self._on_progress, self._work, self._call_help, self._calls = on_progress, work, call_help, 0
        self.region_points: float = store.settings.region_points
        self.wave_points: float = WAVE_REGIONS * self.region_points
        # A batch is named for all that came before, so an attempt that takes another course reuses nothing after that.
        self._history = hashlib.sha256(f"{version('tilelabel')} {self.region_points}".encode())

    def run(self, orders: Sequence[Order[Answered]]) -> list[Answered | TilelabelError]:
        if not orders:
            return []
        self._history.update("".join(order.model_dump_json() for order in orders).encode())
        batch, steps = self._history.hexdigest()[:16], []
        for number, order in enumerate(orders):
            order.name = f"{batch}-{number}"
            facts = {"stage": order.stage, "share": order.share, "order": order.model_dump_json()}
            steps.append(StepRow(job_id=self._job.id, batch=batch, **facts))
        if not patiently(self._steps.add, self._job, batch, steps):
            raise JobLostError
        while unfinished := patiently(self._steps.unfinished, self._job, WAVE_REGIONS):
            if not self._job.tiles and (failed := patiently(self._steps.first_failure, self._job)):
                raise _error_of(failed)  # each of the other steps might kill as many workers
            self._on_progress(orders[0].stage, 0)
            while self._calls < unfinished - 1:  # whoever comes stays for later batches
                self._call_help()
                self._calls += 1
            if not self._work():
                time.sleep(POLL_SECONDS)
        if len(steps := patiently(self._steps.of_batch, self._job, batch)) != len(orders):
            raise StepsLostError
        return [_outcome(order, step) for order, step in zip(orders, steps, strict=True)]


def _outcome(order: Order[Any], step: StepRow) -> Any:
    return order.answer.model_validate_json(step.answer) if step.answer else _error_of(step)


def _error_of(step: StepRow) -> TilelabelError:
    return KINDS.get(str(step.error_type), TilelabelError)(step.error)
