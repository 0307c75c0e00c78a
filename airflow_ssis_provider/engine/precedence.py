"""Whether a node runs: one rule for the engine and for top-level Airflow tasks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush

from airflow_ssis_provider.exceptions import DefinitionError
from airflow_ssis_provider.model.nodes import Constraint, Node, Status

_RAN = (Status.SUCCESS, Status.FAILURE, Status.COMPLETION)
_BAD = (Status.FAILURE, Status.BLOCKED)

TEARDOWN = "all_done_setup_success"
_GOOD, _FAILED, _BLOCKED, _SKIPPED = Status.SUCCESS, Status.FAILURE, Status.BLOCKED, Status.SKIPPED

_Rule = Callable[[set[Status]], Status | None]


def _one_success(seen: set[Status]) -> Status | None:
    return None if _GOOD in seen else _SKIPPED if seen == {_SKIPPED} else _BLOCKED


def _none_failed(seen: set[Status]) -> Status | None:
    return None if seen.isdisjoint(_BAD) else _BLOCKED


def _skipped_unless(holds: Callable[[set[Status]], object]) -> _Rule:
    return lambda seen: None if holds(seen) else _SKIPPED


# Airflow's trigger rules: from the statuses among the sources, None to run, or else the status to take.
TRIGGER_RULES: dict[str, _Rule] = {
    "all_done": lambda seen: None,
    "always": lambda seen: None,
    TEARDOWN: _one_success,  # of its setups alone
    "all_done_min_one_success": lambda seen: _SKIPPED if _SKIPPED in seen else _one_success(seen),
    "all_failed": _skipped_unless(lambda seen: seen <= {_FAILED, _BLOCKED}),
    "all_skipped": _skipped_unless(lambda seen: seen == {_SKIPPED}),
    "one_success": _one_success,
    "one_failed": _skipped_unless(lambda seen: seen & {_FAILED, _BLOCKED}),
    "one_done": _skipped_unless(lambda seen: seen & {_GOOD, _FAILED}),
    "none_failed": _none_failed,
    "none_failed_min_one_success": lambda seen: _none_failed(seen) or _one_success(seen),
    "none_skipped": _skipped_unless(lambda seen: _SKIPPED not in seen),
}


def decide(
    node: Node, statuses: Mapping[str, Status], holds: Callable[[str], bool], setups: Collection[str] = ()
) -> Status | None:
    """
    Return None if the node runs, or else the status that it gets.

    :param statuses: the status of each constraint's source, and of each setup
    :param holds: evaluates a constraint's expression
    """
    if not node.constraints:
        return None
    seen = _among(statuses, [constraint.source for constraint in node.constraints])
    if node.join == TEARDOWN:
        return _one_success(_among(statuses, setups)) if setups else None
    indirect = _among(statuses, set(setups).difference(constraint.source for constraint in node.constraints))
    if indirect - {_GOOD} and node.join != "always":
        return _none_failed(indirect) or _SKIPPED
    if node.join in TRIGGER_RULES:
        return TRIGGER_RULES[node.join](seen | {_GOOD} if node.outside_source else seen)
    join = all if node.join == "all" else any
    if join(_satisfied(constraint, statuses[constraint.source], holds) for constraint in node.constraints):
        return None
    return _none_failed(seen) or _SKIPPED


def _among(statuses: Mapping[str, Status], names: Iterable[str]) -> set[Status]:
    return {_GOOD if statuses[name] is Status.COMPLETION else statuses[name] for name in names}


def ancestors(ordered: Iterable[Node]) -> dict[str, set[str]]:
    """Name all that comes before each of some siblings, which are ``in_order``."""
    found: dict[str, set[str]] = {}
    for node in ordered:
        found[node.name] = {name for c in node.constraints for name in (c.source, *found[c.source])}
    return found


def find_setups(ordered: list[Node]) -> dict[str, set[str]]:
    """As in Airflow, a setup is for what comes between it and its teardowns, or with none for all that follows it."""
    setups = {node.name for node in ordered if node.setup}
    if not setups:
        return {}
    before = ancestors(ordered)
    torn = {n.name: setups & {c.source for c in n.constraints} for n in ordered if n.join == TEARDOWN}

    def covers(setup: str, name: str) -> bool:
        teardowns = [teardown for teardown, own in torn.items() if setup in own]
        return not teardowns or any(name in before[teardown] for teardown in teardowns)

    return {name: {each for each in setups & earlier if covers(each, name)} for name, earlier in before.items()} | torn


def needs_success(node: Node) -> bool:
    """Whether the node can only run once all its sources have succeeded."""
    joined = node.join == "all" or (node.join == "any" and len(node.constraints) < 2)
    return joined and all(c.on is Status.SUCCESS and not c.either for c in node.constraints)


def is_plain(node: Node) -> bool:
    """Whether the success of all its sources is all that the node needs."""
    return needs_success(node) and not any(constraint.expression for constraint in node.constraints)


def in_order(nodes: Iterable[Node], where: str) -> list[Node]:
    """Sort siblings so that each follows its sources, and otherwise stays as written."""
    listed = list(nodes)
    places = {node.name: place for place, node in enumerate(listed)}
    if len(places) < len(listed):
        twice = Counter(node.name for node in listed).most_common(1)[0][0]
        raise DefinitionError(f"{where}: two steps are named {twice!r}")
    if strangers := [c.source for node in listed for c in node.constraints if c.source not in places]:
        raise DefinitionError(f"{where}: a constraint comes from {strangers[0]!r}, which is not in this container")
    sorter = TopologicalSorter({places[n.name]: [places[c.source] for c in n.constraints] for n in listed})
    try:
        sorter.prepare()
    except CycleError as cycle:
        names = " >> ".join(listed[place].name for place in cycle.args[1])
        raise DefinitionError(f"{where}: the steps form a cycle: {names}") from None
    ready: list[int] = []
    ordered = []
    while sorter.is_active():
        for place in sorter.get_ready():
            heappush(ready, place)
        place = heappop(ready)
        ordered.append(listed[place])
        sorter.done(place)
    return ordered


def _satisfied(constraint: Constraint, status: Status, holds: Callable[[str], bool]) -> bool:
    if status not in _RAN:
        return False
    matches = constraint.on in (status, Status.COMPLETION)
    if constraint.expression is None:
        return matches
    return (
        (matches or holds(constraint.expression)) if constraint.either else (matches and holds(constraint.expression))
    )
