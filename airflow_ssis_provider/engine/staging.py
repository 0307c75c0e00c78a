"""Tables and files that are emptied again and again, and so cannot hand rows over to a step that runs much later."""

from __future__ import annotations

import re
from collections.abc import Iterable

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.model.settings import Template

_EMPTIES = re.compile(
    r"\b(?:truncate(?:\s+table)?|drop\s+table(?:\s+if\s+exists)?|create\s+or\s+replace\s+table|delete\s+from)\s+"
    r"([\w.#\[\]\"`]+)(?:\s+where\s+(?:1\s*=\s*1|true))?\s*(?:;|\Z|(?<=\s)(?:as|cascade|restart|create|insert|bulk|select|exec)\b)",
    re.IGNORECASE,
)
_CALLS = re.compile(r"\b(?:call|exec|execute)\b", re.IGNORECASE)


def note_sql(ctx: CompileContext, *given: object) -> None:
    """:param given: a step's SQL, or the name of its table"""
    for each in given:
        ctx.texts.append(text := str(each.value if isinstance(each, Template) else each))
        ctx.empties.update(name.rpartition(".")[2].strip('[]"`') for name in _EMPTIES.findall(text))


def users_of(name: str, nodes: Iterable[CompileContext], *, routines: bool = True) -> list[CompileContext]:
    """:param routines: count a step that calls one, which may use any table"""
    named = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)", re.IGNORECASE)
    return [ctx for ctx in nodes if any(named.search(each) or (routines and _CALLS.search(each)) for each in ctx.texts)]


def check_shared(loop: CompileContext, nodes: list[CompileContext], why: str) -> None:
    """Refuse steps that hand rows over in a place which every item empties, unless they run again together."""
    steps = [ctx for ctx in nodes if not any(above.event for above in ctx.outward())]
    for step, name in [(each, name) for each in steps for name in sorted(each.empties)]:
        users = users_of(name, steps)
        together = (above for above in step.outward() if loop in above.outward() and _is_whole(above, step))
        if len(users) > 1 and not any(all(each in user.outward() for user in users) for each in together):
            raise loop.refuse(
                f"{why} goes on at the failed step after other items have run, but {step.path!r} empties {name} for "
                f"each. Put {', '.join(repr(user.path) for user in users)} in one Sequence(retry_from_start=True), or "
                'give the loop transaction="iteration"'
            )


def _is_whole(container: CompileContext, step: CompileContext) -> bool:
    return container is not step and (
        container is step.transaction or getattr(container.node, "retry_from_start", False)
    )
