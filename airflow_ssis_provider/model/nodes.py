"""A control flow: steps and containers, joined by precedence constraints."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, ClassVar, Protocol

MAX_ITERATIONS = 1_000_000


def child_path(container: str, name: str) -> str:
    """Give the path of a node from that of its container. The package's own path is empty."""
    return f"{container}.{name}" if container else name


class Status(StrEnum):
    SUCCESS = "success"
    FAILURE = "failure"
    COMPLETION = "completion"
    SKIPPED = "skipped"
    BLOCKED = "blocked"  # did not run, because something before it failed


class Event(StrEnum):
    ERROR = "OnError"
    TASK_FAILED = "OnTaskFailed"
    PRE_EXECUTE = "OnPreExecute"
    POST_EXECUTE = "OnPostExecute"
    WARNING = "OnWarning"  # only scripts raise these two
    INFORMATION = "OnInformation"


class Transaction(StrEnum):
    JOIN = "join"  # SSIS's Supported
    NONE = "none"  # NotSupported
    WHOLE = "loop"  # Required
    ITERATION = "iteration"


class Isolation(StrEnum):
    """The levels of SQL Server, as its SQL spells them and in the order in which it numbers them."""

    READ_UNCOMMITTED = "READ UNCOMMITTED"
    READ_COMMITTED = "READ COMMITTED"
    REPEATABLE_READ = "REPEATABLE READ"
    SERIALIZABLE = "SERIALIZABLE"
    SNAPSHOT = "SNAPSHOT"

    @property
    def locks_reads(self) -> bool:
        return self in (Isolation.REPEATABLE_READ, Isolation.SERIALIZABLE)

    @property
    def repeats_reads(self) -> bool:
        return self.locks_reads or self is Isolation.SNAPSHOT


class Mode(StrEnum):
    MAPPED = "mapped"
    TASKS = "tasks"


class Preparable(Protocol):
    """The settings of an action, an enumerator or a loop's control, which know how to become running code."""

    def prepare(self, ctx: Any) -> Any: ...


class Control(Preparable, Protocol):
    """Says how often a loop runs. Its ``kind`` and ``header`` are part of a saved position's fingerprint."""

    kind: ClassVar[str]

    @property
    def header(self) -> list[Any]:
        """Its ``init``, ``condition``, ``assign`` and ``mappings``, with None for each that it lacks."""


@dataclass(frozen=True)
class Constraint:
    """
    What must hold of a sibling for a node to run.

    :param source: the sibling's name
    :param on: the outcome that it needs; ``COMPLETION`` is any outcome
    :param expression: a Boolean expression that must hold too
    :param either: the outcome or the expression suffices
    """

    source: str
    on: Status = Status.SUCCESS
    expression: str | None = None
    either: bool = False

    @property
    def label(self) -> str:
        if self.expression and self.on is Status.COMPLETION and not self.either:
            return self.expression
        return f"{self.on} {'or' if self.either else 'and'} {self.expression}" if self.expression else str(self.on)


@dataclass(frozen=True, kw_only=True)
class Node:
    """
    What steps and containers share. An ``Expr`` may stand in for ``disabled``, or for any number or flag.

    :param name: unique among its siblings, and valid as an Airflow task id
    :param label: the name that people see
    :param join: ``"all"`` or ``"any"`` of the constraints, or an Airflow trigger rule over their sources
    :param force_result: replaces the result; a forced success also absorbs the errors
    :param setup: it is one of Airflow's setups; a teardown is known by its ``join``
    :param outside_source: for a trigger rule, it has a source outside its container too, which has succeeded
    :param ssis_rules: where Python and SQL differ from SSIS, as on NULL, it follows SSIS; by default, as its container
    :param locale: in which its expressions write and read numbers and dates; by default, its container's
    :param isolation: of a transaction that it starts; by default, the database's own
    """

    name: str
    label: str = ""
    description: str = ""
    variables: Mapping[str, Any] = field(default_factory=dict)
    constraints: tuple[Constraint, ...] = ()
    join: str = "all"
    setup: bool = False
    outside_source: bool = False
    disabled: bool = False
    force_result: Status | None = None
    fail_parent: bool = False
    fail_package: bool = False
    quiet: bool = False  # it is only plumbing, so it raises no events
    ssis_rules: bool | None = None
    locale: str | None = None
    transaction: Transaction = Transaction.JOIN
    isolation: Isolation | None = None
    handlers: Mapping[Event, SequenceNode] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        """What people see it called. It is also part of a saved position's fingerprint, so it never changes."""
        raise NotImplementedError

    def walk(self) -> Iterator[Node]:
        """Yield this node and all below it, those in event handlers too."""
        yield self
        for handler in self.handlers.values():
            yield from handler.walk()


@dataclass(frozen=True, kw_only=True)
class Step(Node):
    """
    One piece of work. ``action.prepare(ctx)`` returns a function of the run, whose result is the step's output.

    :param retry_delays: the seconds to wait before each retry
    :param owns_retries: those are all that it gets, so its failure is no reason to try its task again
    :param retry_policy: its ``prepare(ctx)`` returns a function of the run and an error, which gives a ``Verdict``
    :param timeout: the seconds that one try may take
    """

    action: Preparable
    retry_delays: tuple[float, ...] = ()
    retry_policy: Preparable | None = None
    owns_retries: bool = False
    timeout: float | None = None

    @property
    def kind(self) -> str:
        return "Step"


@dataclass(frozen=True, kw_only=True)
class SequenceNode(Node):
    """
    A container that runs its children once. A package and an event handler are sequences too.

    :param max_error_count: the number of errors that fails it; 0 is no limit
    :param retain_connection: all its work needs the same database connections, so it runs in one process
    :param keeps_variables: its variables keep their values from one entry to the next, as they do in SSIS
    :param retry_from_start: after a failure it runs again whole, and not from the failed step
    :param retry_delays: with that, the seconds to wait before each retry of its own
    """

    children: tuple[Node, ...] = ()
    max_error_count: int = 1
    retain_connection: bool = False
    keeps_variables: bool = False
    retry_from_start: bool = False
    retry_delays: tuple[float, ...] = ()

    @property
    def kind(self) -> str:
        return "Sequence"

    def walk(self) -> Iterator[Node]:
        yield from super().walk()
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True, kw_only=True)
class Loop(SequenceNode):
    """
    A container that repeats its children. ``control.prepare(ctx)`` returns the driver that says how often.

    :param exactly_once: True makes each iteration one transaction, and False leaves out commit markers
    :param max_iterations: None leaves the limit to the control
    :param timeout: the seconds that the whole loop may take
    :param stop_after: the seconds in iterations after which it starts no other, and succeeds
    :param keep_going: it runs every iteration before it fails, and is resumed at those that have failed
    :param delay: the seconds between iterations
    :param collect: what to keep of each iteration
    :param keeps_output: a later step in the same process reads its output
    :param as_written: in a test, which may replace steps and values, the compile context of the loop as it was written
    """

    control: Control
    mode: Mode = Mode.MAPPED
    batch_size: int | None = None
    parallel: int | None = None
    exactly_once: bool | None = None
    max_iterations: int | None = None
    timeout: float | None = None
    stop_after: float | None = None
    keep_going: bool = False
    delay: float = 0
    collect: Any = None
    keeps_output: bool = False
    as_written: Any = None

    @property
    def kind(self) -> str:
        return self.control.kind


@dataclass(frozen=True, kw_only=True)
class Call(Node):
    """Runs ``load(target)`` in its place, for a child package whose name an expression gives."""

    target: str
    load: Callable[[str], SequenceNode]

    @property
    def kind(self) -> str:
        return "Call"
