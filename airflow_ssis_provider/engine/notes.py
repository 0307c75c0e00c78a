"""What a node keeps in the run's position besides its variables, so that another try can go on from there."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    from airflow_ssis_provider.engine.context import CompileContext
    from airflow_ssis_provider.engine.run import Run

T = TypeVar("T")


@dataclass(frozen=True)
class Note(Generic[T]):
    """
    One fact of type ``T`` about any node. Declare it beside the code that keeps it.

    :param name: part of the stored format
    :param per_iteration: it is kept with the node's output, and so goes when the next iteration starts
    """

    name: str
    per_iteration: bool = False

    def key(self, path: str) -> str:
        return f"{path}/{self.name}"

    def get(self, run: Run, ctx: CompileContext) -> T | None:
        return self._holder(run).get(f"{ctx.path}/{self.name}")

    def set(self, run: Run, ctx: CompileContext, value: T) -> None:
        self._holder(run)[f"{ctx.path}/{self.name}"] = value

    def setdefault(self, run: Run, ctx: CompileContext, value: T) -> T:
        return self._holder(run).setdefault(f"{ctx.path}/{self.name}", value)

    def pop(self, run: Run, ctx: CompileContext) -> T | None:
        return self._holder(run).pop(f"{ctx.path}/{self.name}", None)

    def of_all(self, holder: dict[str, Any]) -> dict[str, T]:
        """Find it for every node, by path, in a position's ``notes`` or ``outputs``."""
        end = f"/{self.name}"
        return {key.removesuffix(end): value for key, value in holder.items() if key.endswith(end)}

    def _holder(self, run: Run) -> dict[str, T]:
        return run.outputs if self.per_iteration else run.notes


def take_within(holder: dict[str, Any], container: CompileContext) -> dict[str, Any]:
    """Remove from a run's ``notes`` or ``outputs``, and return, those of the nodes inside a container."""
    inner = f"{container.path}."
    return {key: holder.pop(key) for key in list(holder) if key.startswith(inner)}


def moved(note: Any, indexes: list[int]) -> Any:
    """Give a note to another iteration. One that holds for a single iteration starts with a list of its indexes."""
    names_iteration = isinstance(note, tuple) and isinstance(note[0], list)
    return (indexes + note[0][len(indexes) :], *note[1:]) if names_iteration else note


TRIES = Note[int]("tries")  # how many of a step's own tries have failed
DONE = Note[list[Any]]("done")  # the outputs of a node's next passes, whose SQL has committed already
WORKED = Note[bool]("worked")  # a node in a loop has succeeded since its SQL was last found wrong
WAIT = Note[float]("wait")  # when a step whose work is to wait goes on
UNCOUNTED = Note[bool]("uncounted", per_iteration=True)  # a SQL step has no row count to give
