"""Whether, and when, a node that has failed is tried again within its task."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from airflow_ssis_provider.engine.notes import TRIES, Note

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.context import CompileContext
    from airflow_ssis_provider.engine.run import Run

log = logging.getLogger(__name__)

_RETRY_AT = Note[float]("retry")
_PUT_OFF = Note[tuple[int, float]]("put_off")  # how often this try has been put off, and since when


class Verdict(NamedTuple):
    """
    What a retry policy makes of an error.

    :param delay: the seconds to wait, in place of the usual
    :param free_times: how often the try may be put off without using a retry
    :param free_seconds: and for how long
    """

    gives_up: bool = False
    delay: float | None = None
    free_times: float = 0
    free_seconds: float = math.inf


class _Next(NamedTuple):
    delay: float
    is_free: bool


class Retries:
    """:param delays: the seconds to wait before each retry"""

    def __init__(
        self,
        ctx: CompileContext,
        delays: Sequence[float],
        policy: Callable[[Run, BaseException], Verdict] | None = None,
    ) -> None:
        self._ctx, self._delays, self._policy = ctx, delays, policy
        self._decided: list[_Next | None] = []  # so that the policy is asked once for each try

    def wait(self, run: Run) -> None:
        """Call it before each try."""
        self._decided.clear()
        if _RETRY_AT.get(run, self._ctx):
            run.wait(_RETRY_AT, self._ctx, 0)

    def follows(self, run: Run, error: BaseException) -> bool:
        """Say whether another try follows the one that has failed."""
        if not self._decided:
            self._decided.append(self._decide(run, error))
        return self._decided[0] is not None

    def schedule(self, run: Run, error: BaseException) -> bool:
        """Do as ``follows`` does, and note when that try is due."""
        self.follows(run, error)
        if (decided := self._decided.pop()) is None:
            return False
        ctx, now = self._ctx, time.time()
        failed = TRIES.get(run, ctx) or 0
        times, since = _PUT_OFF.pop(run, ctx) or (0, now)
        _PUT_OFF.set(run, ctx, (times + 1, since)) if decided.is_free else TRIES.set(run, ctx, failed + 1)
        _RETRY_AT.set(run, ctx, now + decided.delay)
        tries = "is put off" if decided.is_free else f"failed on try {failed + 1} of {len(self._delays) + 1}"
        masked = run.values.secrets.mask(str(error))
        log.warning("%s %s, and runs again in %g s: %s", ctx.title, tries, decided.delay, masked)
        return True

    def forget(self, run: Run) -> None:
        for note in (TRIES, _PUT_OFF):
            note.pop(run, self._ctx)

    def _decide(self, run: Run, error: BaseException) -> _Next | None:
        if getattr(error, "permanent", False) is True:
            return None
        verdict = self._policy(run, error) if self._policy else Verdict()
        times, since = _PUT_OFF.get(run, self._ctx) or (0, time.time())
        if times < verdict.free_times and time.time() - since < verdict.free_seconds:
            return _Next(verdict.delay or 0, is_free=True)
        failed = TRIES.get(run, self._ctx) or 0
        if verdict.gives_up or failed >= len(self._delays):
            return None
        usual = verdict.delay is None or verdict.free_times
        return _Next(self._delays[failed] if usual else verdict.delay or 0, is_free=False)
