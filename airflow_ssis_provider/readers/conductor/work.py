"""The work of each type of task that has no tasks inside it, and the settings of its step."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from airflow_ssis_provider.exceptions import ExpressionError, StepError
from airflow_ssis_provider.expressions import compile_javascript
from airflow_ssis_provider.readers.conductor.steps.control import Noop, SetVariable, Terminate, check_ending
from airflow_ssis_provider.readers.conductor.steps.pasted import PastedScript
from airflow_ssis_provider.readers.conductor.steps.request import HttpTask
from airflow_ssis_provider.readers.conductor.steps.scripts import JAVASCRIPT, VALUE_PARAM, Evaluate, InlineTask
from airflow_ssis_provider.readers.conductor.steps.task import Work
from airflow_ssis_provider.readers.conductor.steps.transform import JqTask, check_query
from airflow_ssis_provider.readers.conductor.steps.wait import WaitTask, seconds_to_wait
from airflow_ssis_provider.readers.conductor.steps.workflow import Json
from airflow_ssis_provider.readers.package import Unsupported

MAX_RETRIES = 100_000
PRODUCT_LIVE_JQ = "json-transform-jq"
SUPPLY = "supply a function for it in overrides"

# The input that holds the code of each type of task, and what checks its syntax.
SCRIPTS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "INLINE": ("expression", compile_javascript),
    "JSON_JQ_TRANSFORM": ("queryExpression", check_query),
    "LAMBDA": ("scriptExpression", partial(compile_javascript, function_body=True)),
}

_LONGEST_DELAY = 2**31


def work_of(task: Json) -> Work:
    """Return what a task does, or raise Unsupported."""
    if task.get("asyncComplete"):
        raise Unsupported("asyncComplete", f"it is completed from outside the workflow; {SUPPLY}")
    if build := _BUILDERS.get(task["type"]):
        return build(task)
    if task["type"] == "SIMPLE":
        raise Unsupported("Worker task", f"a worker runs {task['name']!r}, and its code is not in the file; {SUPPLY}")
    raise Unsupported(f"{task['type']} task", f"tasks of type {task['type']!r} cannot run here; {SUPPLY}")


def selector_of(task: Json) -> Work:
    """Return what gives the case of a SWITCH or a DECISION."""
    if task["type"] == "DECISION":
        text = task.get("caseExpression") or task.get("caseValueParam")
        evaluator = None if task.get("caseExpression") else VALUE_PARAM
    else:
        text, evaluator = task.get("expression"), task.get("evaluatorType")
    if not text:
        raise Unsupported("Invalid task", "it has no expression by which to select a case")
    by_name = _is_by_name(evaluator)
    with mistakes("expression"):
        if not by_name:
            compile_javascript(text)
    return Evaluate(text=text, by_name=by_name)


def pasted_scripts(task: Json, inputs: list[Any]) -> tuple[PastedScript, ...]:
    """Find the code with placeholders in it among the inputs of each instance of a task."""
    is_product_live = (task["type"], task["name"]) == ("SUB_WORKFLOW", PRODUCT_LIVE_JQ)
    kind = "JSON_JQ_TRANSFORM" if is_product_live else task["type"]
    if kind not in SCRIPTS:
        return ()
    name, check_syntax = SCRIPTS[kind]
    texts = [each.get(name) for each in inputs if isinstance(each, dict) and each.get("evaluatorType") != VALUE_PARAM]
    return tuple(PastedScript(name, str(text), check_syntax) for text in texts if not is_literal(text))


def step_settings(task: Json) -> dict[str, Any]:
    """Return the retries and the time limit that a task's definition gives it."""
    definition = task.get("taskDefinition")
    count = task.get("retryCount", 0 if definition is None else definition.get("retryCount", 3))
    definition = definition or {}
    if count > MAX_RETRIES:
        raise Unsupported("retryCount", f"retryCount is above the limit of {MAX_RETRIES:,}; lower it")
    scale = definition.get("backoffScaleFactor", 1)
    factors: dict[str, Callable[[int], int]] = {
        "FIXED": lambda done: 1,
        "LINEAR_BACKOFF": lambda done: scale * (done + 1),
        "EXPONENTIAL_BACKOFF": lambda done: 1 << min(done, 31),
    }
    factor = factors.get(definition.get("retryLogic", "FIXED"))
    if factor is None:
        raise Unsupported("retryLogic", f"retryLogic must be one of {', '.join(factors)}")
    delay, longest = definition.get("retryDelaySeconds", 60), definition.get("maxRetryDelaySeconds") or _LONGEST_DELAY
    return {
        "retry_delays": tuple(min(delay * factor(done), longest) for done in range(count)),
        "timeout": timeout_of(definition, "TIME_OUT_WF"),
    }


def timeout_of(definition: Json, default_policy: str) -> int | None:
    seconds: int = min(definition.get("timeoutSeconds", 0), _LONGEST_DELAY)
    return seconds if seconds > 0 and definition.get("timeoutPolicy", default_policy) != "ALERT_ONLY" else None


@contextmanager
def mistakes(part: str) -> Iterator[None]:
    """Give up on a task whose text cannot be compiled."""
    try:
        yield
    except (ExpressionError, StepError) as error:
        message = error.message if isinstance(error, ExpressionError) else error
        raise Unsupported("Invalid task", f"{part}: {message}") from None


def is_literal(value: Any) -> bool:
    return not (isinstance(value, str) and "${" in value)


def _check(task: Json, name: str, check: Callable[[str], Any]) -> None:
    """Check an input that is written out. An optional task may be wrong: it fails, and the workflow goes on."""
    text = task["inputParameters"].get(name)
    if task.get("optional") or not is_literal(text):
        return
    if not isinstance(text, str) or not text.strip():
        raise Unsupported("Invalid task", f"it needs the input {name!r}")
    with mistakes(name):
        check(text)


def _is_by_name(evaluator: Any) -> bool:
    if evaluator and evaluator not in (*JAVASCRIPT, VALUE_PARAM):
        raise Unsupported("evaluatorType", f"evaluatorType {evaluator!r} cannot run here; {SUPPLY}")
    return bool(evaluator == VALUE_PARAM)


def _inline(task: Json) -> Work:
    by_name = _is_by_name(task["inputParameters"].get("evaluatorType"))
    _check(task, "expression", str if by_name else compile_javascript)
    return InlineTask()


def _lambda(task: Json) -> Work:
    _check(task, *SCRIPTS["LAMBDA"])
    return Evaluate(source="scriptExpression", function_body=True)


def _transform(task: Json) -> Work:
    _check(task, *SCRIPTS["JSON_JQ_TRANSFORM"])
    return JqTask(always_error=task["type"] == "SUB_WORKFLOW")


def _catalogue(task: Json) -> Work:
    """Product-Live's own tasks are sub-workflows with a name and no definition."""
    if task["name"] == PRODUCT_LIVE_JQ:
        return _transform(task)
    raise Unsupported("Catalogue task", f"{task['name']!r} is a task of a catalogue, with no definition; {SUPPLY}")


def _wait(task: Json) -> Work:
    duration, until = map(task["inputParameters"].get, ("duration", "until"))
    if not duration and not until:
        raise Unsupported("WAIT for a signal", f"it waits until it is completed from outside; {SUPPLY}")
    with mistakes("inputParameters"):
        if is_literal(duration) and is_literal(until) and not task.get("optional"):
            seconds_to_wait(duration, until)
    return WaitTask()


def _http(task: Json) -> Work:
    request = task["inputParameters"].get("http_request", task["inputParameters"])
    for name in ("vipAddress", "oauthConsumerKey", "hedgingConfig") if isinstance(request, dict) else ():
        if request.get(name):
            raise Unsupported(f"HTTP {name}", f"{name} is not supported; {SUPPLY}")
    return HttpTask()


def _terminate(task: Json) -> Work:
    status = task["inputParameters"].get("terminationStatus")
    with mistakes("inputParameters"):
        if is_literal(status):
            check_ending(status)
    return Terminate()


_BUILDERS: dict[str, Callable[[Json], Work]] = {
    "HTTP": _http,
    "INLINE": _inline,
    "JSON_JQ_TRANSFORM": _transform,
    "LAMBDA": _lambda,
    "NOOP": lambda task: Noop(),
    "SET_VARIABLE": lambda task: SetVariable(tuple(task["inputParameters"])),
    "SUB_WORKFLOW": _catalogue,
    "TERMINATE": _terminate,
    "WAIT": _wait,
}
