"""Times the parsing of our DAGs beside that of stock DAGs with as many operators."""

import gc
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.serialized_objects import DagSerialization

from dev.bench import report

_ROUNDS, _LOOPS, _TARGET = 5, 20, 1.5
_PROCESSOR, _EACH_TIME, _LEFT_OUT = "as in the Dag processor", "all, as in a task", "left out"
_SQL = "insert into fact_{number} (id, name, total) select id, name, sum(amount) from stage where day = ? group by 1, 2"
# The designer saves about this much with every task: descriptions, contacts, ids and its place in the drawing.
_DESIGNER = "x" * 1500
_STOCK = """
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG, chain

with DAG("stock"):
    chain(*(SQLExecuteQueryOperator(task_id=f"s{{number}}", conn_id="db", sql=f"{sql}") for number in range({count})))
"""
_WRITTEN = f"""
from airflow.sdk import DAG, chain
from airflow_ssis_provider import ExecuteSQLOperator, ForLoop

def loop(name, first):
    with ForLoop(name, variables={{"i": 0}}, init="@i = 0", condition=f"@i < {{first}}", assign="@i = @i + 1") as group:
        chain(*(
            ExecuteSQLOperator(task_id=f"s{{number}}", conn_id="db", sql=f"{_SQL}", parameters=["i"])
            for number in (first, first + 1)
        ))
    return group

with DAG("ours"):
    chain(*(loop(f"loop{{number}}", 2 * number) for number in range({_LOOPS})))
"""


def _package(folder: Path, size: int) -> tuple[str, int]:
    """Write a package of so many bytes, and return a DAG file for it with the number of its steps."""
    from tests.readers import packages as p  # it imports the provider, which the timed processes must not inherit

    folder.mkdir()
    steps: list[str] = []
    while sum(map(len, steps)) < size:
        number = len(steps)
        step = p.sql(f"Load {number}", _SQL.format(number=number), inputs={0: "User::log"}, TaskContact=_DESIGNER)
        steps.append(step + (p.link(f"Load {number - 1}", f"Load {number}") if number else ""))
    path = p.write(folder, p.manager("target"), *steps)
    return f"from airflow_ssis_provider import load_package\ndag = load_package({str(path)!r})", len(steps)


def _parse(file: Path) -> float:
    began = time.process_time()
    bag = DagBag(file)
    assert not bag.import_errors, bag.import_errors
    (dag,) = bag.dags.values()
    DagSerialization.to_dict(dag)
    return time.process_time() - began


def _in_a_fork(file: Path, first: Path | None) -> float:
    """As the Dag processor does. Parsing a smaller file ``first`` leaves out the time for imports."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as fork:
        if first:
            fork.submit(_parse, first).result()
        return fork.submit(_parse, file).result()


def _compare(title: str, folder: Path, ours: str, small: str, operators: int, imports: str) -> None:
    """:param small: a DAG file that imports the same as ``ours``"""
    sources = {"ours": ours, "small_ours": small}
    sources |= {name: _STOCK.format(sql=_SQL, count=n) for name, n in (("stock", operators), ("small_stock", 1))}
    for name, source in sources.items():
        (folder / f"{name}.py").write_text(source)
    files = [
        (folder / f"{side}.py", folder / f"small_{side}.py" if imports == _LEFT_OUT else None)
        for side in ("stock", "ours")
    ]
    rounds = [[_in_a_fork(*file) for file in files] for _ in range(_ROUNDS)]
    stock, own = (min(times) * 1000 for times in zip(*rounds, strict=True))
    target = f"at most {_TARGET}x, {report.verdict(own <= _TARGET * stock)}"
    figures = f"{stock:.0f} ms", f"{own:.0f} ms", f"{own / stock:.2f}x"
    report.row(f"{title}: {operators} operators", imports, *figures, target)


def _rows(cases: list[tuple[str, Path, str, str, int]], imports: str) -> None:
    """Run in a new process, which starts as the Dag processor does: it loads the plugins and Airflow's operators."""
    sys.dont_write_bytecode = False
    sys.argv[1:] = [] if imports == _EACH_TIME else ["dag-processor"]
    import_module("airflow.plugins_manager").get_plugin_info()
    import_module("airflow.providers.common.sql.operators.sql")
    assert ("airflow_ssis_provider.engine" in sys.modules) == (imports != _EACH_TIME)
    gc.freeze()
    for case in cases:
        _compare(*case, imports)
    sys.stdout.flush()


def main() -> None:
    report.header("Parsing", "DAG", "Imports", "Stock DAG", "Ours", "Ratio", "Target")
    sys.stdout.flush()
    with tempfile.TemporaryDirectory() as name:
        folder, one = Path(name), _WRITTEN.replace(f"range({_LOOPS})", "range(1)")
        (large, steps), (small, _) = _package(folder / "large", 2**20), _package(folder / "small", 1)
        cases = [
            (f"{_LOOPS} loops, counting their tasks", folder, _WRITTEN, one, 3 * _LOOPS),
            (f"{_LOOPS} loops, counting their tasks and steps", folder, _WRITTEN, one, 5 * _LOOPS),
            ("1 MB package", folder, large, small, steps),
        ]
        for imports in (_PROCESSOR, _EACH_TIME, _LEFT_OUT):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                process.submit(_rows, cases, imports).result()


if __name__ == "__main__":
    main()
