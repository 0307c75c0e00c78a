"""Tables and files that are emptied again and again, and so cannot hand rows over to a step that runs much later."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.engine.effects import Effect
from airflow_ssis_provider.model.nodes import Step
from airflow_ssis_provider.model.settings import Expr, Template

_EMPTIES = re.compile(
    r"\b(?:truncate(?:\s+table)?|drop\s+table(?:\s+if\s+exists)?|create\s+or\s+replace\s+table|delete(?:\s+from)?)\s+"
    r"(?P<names>[\w.#\[\]\"`\0]+(?:\s*,\s*[\w.#\[\]\"`\0]+)*)"
    r"(?=(?P<rest>.*?)(?:;|\Z|\b(?:as\s+select|create|insert|bulk|merge|exec)\b))",
    re.IGNORECASE | re.DOTALL,
)
_CALLS = re.compile(r"\b(?:call|exec|execute)\b", re.IGNORECASE)
_TEMPLATE = re.compile(r"\{\{.*?\}\}", re.DOTALL)
_OF_THE_ITEM = re.compile(r"\bssis\b|\bxcom_pull\b")
VARIES = "\0"  # stands for a template that may differ between items
_CHOOSES = re.compile(r"[?@\0]|%[s(]|(?<![:\w]):\w|\b(?:select|limit|top|join|using)\b", re.IGNORECASE)


def note_sql(ctx: CompileContext, *given: object) -> None:
    """:param given: a step's SQL, or the name of its table"""
    ctx.texts += map(_text, given)


def note_file(
    ctx: CompileContext, path: object, *, emptied: bool = False, fresh: bool = False, folder: bool = False
) -> None:
    """:param fresh: it is emptied at least once in each run"""
    ctx.texts.append(text := _text(path).rstrip("/") + "/" * folder)
    if VARIES not in text and not (isinstance(path, Expr) and "@" in text):
        ctx.emptied_files.update([text] * emptied)
        ctx.fresh_files.update([text] * fresh)


def empties(ctx: CompileContext) -> list[str]:
    """Name the tables and files from which a step removes the same, whatever the item."""
    return sorted({*ctx.emptied_files, *(name for text in ctx.texts for name in _emptied_tables(text))})


def users_of(name: str, nodes: Iterable[CompileContext], *, routines: bool = True) -> list[CompileContext]:
    """:param routines: count a step that calls one, which may use any table"""
    end = "" if name.endswith("/") else r"(?![\w/\\])"
    named = re.compile(rf"(?<!\w){re.escape(name)}{end}", re.IGNORECASE)
    return [ctx for ctx in nodes if any(named.search(each) or (routines and _CALLS.search(each)) for each in ctx.texts)]


def check_shared(loop: CompileContext, nodes: list[CompileContext], why: str) -> None:
    """Refuse steps that hand rows over in a place which every item empties, unless they run again together."""
    steps = [ctx for ctx in nodes if isinstance(ctx.node, Step) and not any(above.event for above in ctx.outward())]
    for step, name in [(each, name) for each in steps for name in empties(each)]:
        users = users_of(name, steps)
        if users == [step] and name in step.emptied_files & step.fresh_files:  # it is for code that cannot be seen into
            users += [ctx for ctx in steps[steps.index(step) + 1 :] if Effect.UNKNOWN in ctx.effects][:1]
        together = (above for above in step.outward() if loop in above.outward() and _is_whole(above, step))
        if len(users) > 1 and not any(all(each in user.outward() for user in users) for each in together):
            raise loop.refuse(
                f"{why} goes on at the failed step after other items have run, but {step.path!r} empties {name} for "
                f"each. Put {', '.join(repr(user.path) for user in users)} in one Sequence(retry_from_start=True), or "
                'give the loop transaction="iteration"'
            )


def _text(given: object) -> str:
    """Spell each template in one way, so that the same name is found in another step."""

    def spelt(template: re.Match[str]) -> str:
        return VARIES if _OF_THE_ITEM.search(template[0]) else "_".join(re.findall(r"\w+", template[0]))

    if isinstance(given, Expr):
        return given.text
    value = given.value if isinstance(given, Template) else given
    is_xcom = isinstance(given, Template) and not isinstance(value, str)
    return VARIES if is_xcom else _TEMPLATE.sub(spelt, str(value))


def _emptied_tables(sql: str) -> Iterator[str]:
    for found in _EMPTIES.finditer(sql):
        if not _CHOOSES.search(found["rest"] if found[0].lower().startswith("delete") else ""):
            names = (name.strip() for name in found["names"].split(",") if VARIES not in name)
            yield from filter(None, (name.rpartition(".")[2].strip('[]"`') for name in names))


def _is_whole(container: CompileContext, step: CompileContext) -> bool:
    return container is not step and (
        container is step.transaction or getattr(container.node, "retry_from_start", False)
    )
