"""The likeliest mistakes name their place, their cause and the way out. What only looks like one is accepted."""

import re

import pytest
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import PythonVirtualenvOperator
from airflow.sdk import DAG, BaseOperator, get_current_context, literal, task

import airflow_ssis_provider as provider
from airflow_ssis_provider import (
    DoWhile,
    DoWhileOperator,
    ExecuteProcessOperator,
    ExecuteSQLOperator,
    ExpressionOperator,
    FileEnumerator,
    Foreach,
    ForLoop,
    ForLoopOperator,
    OnError,
    OnPostExecute,
    Sequence,
    SsisError,
    WaitOperator,
)


def empty():
    return EmptyOperator(task_id="step")


def within(group, body=empty):
    with group:
        body()


def loop(body=empty, **keywords):
    within(ForLoop("days", **{"variables": {"day": 0}, "condition": "@day < 3"} | keywords), body)


def counted(body=empty, **keywords):
    loop(body, assign="@day = @day + 1", **keywords)


def bash(command, **keywords):
    return lambda: BashOperator(task_id="step", bash_command=command, **keywords)


def python(function, decorator=task, **keywords):
    return lambda: decorator(task_id="step", **keywords)(function)()


def show(ssis):
    print(ssis.day, ssis["day"])


def advance(ssis):
    ssis.day += 1


def in_context():
    get_current_context()["ssis"].day += 1


def stop():
    raise provider.BreakLoop


def in_passing(ssis):
    getattr(ssis, "__setitem__")("day", 3)  # noqa: B009


class Advance(BaseOperator):
    def execute(self, context):
        context["ssis"].day += 1


class Daily(ForLoop):
    def __init__(self, name, **kwargs):
        super().__init__(name, variables={"i": 0}, condition=f"@i < {kwargs.pop('days')}", assign="@i = @i + 1")


async def waits(ssis):
    pass


def yields(ssis):
    yield ssis.day


def operator(body):
    ForLoopOperator(task_id="days", variables={"day": 0}, condition="@day < 3", assign="@day = @day + 1", body=body)


def rows(source):
    within(provider.ForeachADO("rows", source=source, variables={"id": 0}))


def handled_above():
    with Sequence("all", variables={"n": 0}):
        loop(condition="@n < 3")
        with OnPostExecute():
            ExpressionOperator(task_id="count", expression="@n = @n + 1")


TYPO = "unknown variable 'dya'; did you mean 'day'?"
ENDLESS = "nothing in it changes what its condition"
MISTAKES = [
    ("ForLoop 'days' has no keyword 'paralel'; did you mean 'parallel'?", lambda: counted(paralel=3)),
    ("ForLoop 'days' has no keyword 'conditon'; did you mean 'condition'?", lambda: ForLoop("days", conditon="")),
    ("ForLoop 'days' has no keyword 'body'; it is a group", lambda: ForLoop("days", body=1)),
    ("Foreach 'a' has no keyword 'over'; its own are enumerator, mappings", lambda: Foreach("a", over=[1])),
    ("Sequence 'a' has no keyword 'retrys'; did you mean 'retries'?", lambda: Sequence("a", retrys=1)),
    ("Sequence 'a' has no keyword 'parallel'; give that to a loop", lambda: Sequence("a", parallel=2)),
    ("OnError has no keyword 'propogate'; did you mean 'propagate'?", lambda: OnError(propogate=False)),
    ("DoWhileOperator 'a' has no keyword 'colect'; did you mean", lambda: DoWhileOperator(task_id="a", colect=True)),
    ("WaitOperator 'a' has no keyword 'optinal'; did you mean", lambda: WaitOperator(task_id="a", optinal=True)),
    ("WaitOperator 'a' has no keyword 'untill'; did you mean", lambda: WaitOperator.partial(task_id="a", untill=1)),
    (f"Step 'days.step', template in bash_command: {TYPO}", lambda: counted(bash("echo {{ ssis.dya }}"))),
    (f"template in env: {TYPO}", lambda: counted(bash("true", env={"D": "{{ ssis['dya'] | upper }}"}))),
    (f"template in load.sh: {TYPO}", lambda: counted(bash("load.sh"))),
    (
        f"template in load.sql: {TYPO}",
        lambda: counted(lambda: ExecuteSQLOperator(task_id="a", conn_id="a", sql="load.sql")),
    ),
    (TYPO, lambda: counted(bash("{% if ssis.other is defined %}{{ ssis.dya }}{% endif %}"), mode="tasks", parallel=2)),
    (TYPO, lambda: counted(lambda: ExecuteProcessOperator(task_id="a", executable="a", arguments=["{{ ssis.dya }}"]))),
    (TYPO, lambda: counted(lambda: task(task_id="a")(lambda x: x)("{{ ssis.dya }}"))),
    (
        "Foreach 'a', template in folder: unknown variable 'folder'",
        lambda: within(Foreach("a", enumerator=FileEnumerator("{{ ssis.folder }}"), variables={"file": ""})),
    ),
    ("unknown variable 'day'", lambda: [counted(), bash("{{ ssis.day }}")()]),
    (
        "unknown variable 'day'",
        lambda: [counted(), BashOperator.partial(task_id="a", cwd="{{ ssis.day }}").expand(bash_command=["a"])],
    ),
    (f"ForLoop 'days': {ENDLESS} '@day < 3' reads", loop),
    ('give it assign="@day = @day + 1"', lambda: loop(python(show))),
    (ENDLESS, lambda: loop(condition=lambda ssis: ssis.day < ssis.n)),
    (ENDLESS, lambda: loop(variables={"day": 0, "i": 0}, assign="@i = @i + 1")),
    (ENDLESS, lambda: ForLoopOperator(task_id="a", variables={"day": 0}, condition="@day < 3", body=show)),
    ("have a step write 'rows'", lambda: within(DoWhile("a", variables={"rows": 1}, condition="@rows > 0"))),
    (
        "that is the same after every iteration",
        lambda: within(DoWhile("a", variables={"rows": 0}, condition="@rows > 0", max_iterations=9)),
    ),
    (ENDLESS, lambda: [provider.declare_variables({"left": 1}), within(DoWhile("a", condition="@left > 0"))]),
    ("test a variable that a step writes", lambda: within(DoWhile("a", condition="@[$Package::n] > 0"))),
    ("Step 'days.step': its function runs in another process", lambda: counted(python(show, task.virtualenv))),
    ("another process", lambda: counted(python(show, task.external_python, python="python"))),
    ("another process", lambda: [counted(), PythonVirtualenvOperator(task_id="a", python_callable=show)]),
    ("another process", lambda: [counted(), task.virtualenv(task_id="a")(lambda n, ssis: n).expand(n=[1])]),
    ("waits() is async", lambda: operator(waits)),
    ("Step 'days.yields': yields() yields", lambda: operator(yields)),
    ("<lambda>(day) would be given one argument", lambda: operator(lambda day: None)),
    ("ForLoop 'days': <lambda>(a, b) would be given one argument", lambda: counted(condition=lambda a, b: True)),
    ("'days': variables are a dict of names and initial values", lambda: counted(variables=["day"])),
    ("'days': '@day' cannot name a variable", lambda: counted(variables={"@day": 0})),
    ("'days': the initial value of 'day' is never rendered", lambda: counted(variables={"day": "{{ ds }}"})),
    ("declare_variables(): the initial value of 'a'", lambda: provider.declare_variables({"a": python(show)()})),
    ("ForLoop 'days', init: an expression is a string", lambda: counted(init=0)),
    ("call any @task function", lambda: counted(lambda: task(show))),
    ("expected a variable's name", lambda: ExecuteSQLOperator(task_id="a", conn_id="a", sql="go on", row_count=True)),
    ("for a query, give conn_id= and sql=", lambda: rows("select id from store")),
    ("use Foreach(enumerator=...)", lambda: rows(FileEnumerator("/in"))),
    ("not a generator; make a list", lambda: rows(n for n in (1, 2))),
    ("not a type; call it", lambda: within(Foreach("a", enumerator=FileEnumerator))),
    ("DoWhile 'a': inputs must be a dict", lambda: within(DoWhile("a", condition="FALSE", inputs=["n"]))),
    ("lacks its brackets", lambda: empty() >> provider.OnFailure),
    ("a handler's own steps go in its with block", lambda: OnError(show)),
]
ACCEPTED = [
    lambda: counted(bash("{{ ssis.day }} {{ ssis.Iteration }} {{ ssis.n }} {{ ssis['$Package::n'] }} {{ a.ssis.b }}")),
    lambda: counted(bash("true", env={"A": literal("{{ ssis.a }}"), "B": "{% raw %}{{ ssis.b }}{% endraw %}"})),
    lambda: counted(bash("{% set ssis = {'a': 1} %}{{ ssis.a }}")),
    lambda: counted(bash("{% for ssis in rows %}{{ ssis.a }}{% endfor %} {# ssis.b #}")),
    lambda: counted(bash("only_on_the_worker.sh")),
    lambda: counted(lambda: within(Sequence("a"), bash("{{ ssis.Iteration }}")), mode="tasks", parallel=2),
    lambda: ForLoopOperator(
        task_id="a", variables={"i": 0}, condition="@i < 1", assign="@i = 1", body=[bash("{{ ssis.i }}")()]
    ),
    lambda: counted(lambda: task.virtualenv(task_id="a")(show)(ssis={"day": 1})),
    lambda: within(Daily("days", days=3)),
    lambda: counted(variables={"day": 0, "text": provider.PackageVariable("{{ ds }}"), "array": "{{1},{2}}"}),
    lambda: loop(max_iterations=5),
    lambda: loop(timeout=5),
    lambda: loop(condition="@Iteration < 3"),
    lambda: loop(condition='DATEPART("hh", GETDATE()) < @day'),
    lambda: loop(condition=lambda ssis: ssis.day < len(ACCEPTED)),
    lambda: loop(condition=lambda ssis: ssis.queue != [], variables={"queue": [1]}),
    lambda: loop(lambda: ExpressionOperator(task_id="a", expression="@day = 3")),
    lambda: loop(python(advance)),
    lambda: loop(python(lambda ssis: advance(ssis))),
    lambda: loop(python(in_context)),
    lambda: loop(python(in_passing)),
    lambda: loop(python(stop)),
    lambda: loop(python(lambda **context: None)),
    lambda: loop(lambda: Advance(task_id="a")),
    lambda: loop(bash("true", on_success_callback=lambda context: advance(context["ssis"]))),
    lambda: loop(bash("true", post_execute=lambda context, result: advance(context.get("ssis")))),
    lambda: loop(lambda: WaitOperator(task_id="a", duration=1, on_success_callback=lambda c: advance(c["ssis"]))),
    handled_above,
]


def parse(build, folder):
    for name in ("load.sh", "load.sql"):
        (folder / name).write_text("select {{ ssis.dya }}")
    with DAG("newcomer", params={"n": 1}, template_searchpath=str(folder)) as dag:
        build()
    dag.validate()
    return dag


@pytest.mark.parametrize(("message", "build"), MISTAKES)
def test_refused(message, build, tmp_path):
    with pytest.raises(SsisError, match=re.escape(message)):
        parse(build, tmp_path)


@pytest.mark.parametrize("build", ACCEPTED)
def test_accepted(build, tmp_path):
    assert "ssis" in parse(build, tmp_path).tags


@pytest.mark.parametrize("bench", ["operator"], indirect=True)
def test_a_template_may_allow_for_a_variable_that_is_not_declared(bench):
    templates = [
        "{% if ssis.a is defined %}{{ ssis.a }}{% else %}{{ ssis.i is defined }}{% endif %}",
        "{{ ssis['a'] | default('none') }} {{ ssis.i | default('none') }}",
        "{{ ssis.get('a', 'none') }} {{ ssis.b if 'b' in ssis else 'none' }}",
    ]
    bench.count("loop", 1, lambda: task(task_id="see")(lambda texts: bench.seen.extend(texts))(templates))
    bench.run()
    assert bench.seen == ["True", "none 0", "none none"]
