"""Runs one step or one enumerator through the engine."""

from airflow_ssis_provider.model.nodes import Loop, Status
from airflow_ssis_provider.steps.loops.foreach import ForeachControl
from tests.support import package, run_package, step


def perform(action, **variables):
    run = run_package(package(step("it", action), variables=variables))
    assert run.outcome.status is Status.SUCCESS, run.outcome.cause
    return run


def failure(action, **variables):
    run = run_package(package(step("it", action), variables=variables))
    assert run.outcome.status is Status.FAILURE
    return run.outcome.cause.message


def foreach(enumerator, *children, mappings=None, **variables):
    loop = Loop(name="each", control=ForeachControl(enumerator=enumerator, mappings=mappings or {}), children=children)
    return run_package(package(loop, variables=variables))


def items(enumerator, **variables):
    seen = []
    note = step("note", lambda ssis: seen.append(ssis["item"]))
    run = foreach(enumerator, note, mappings={-1: "item"}, item=object, **variables)
    assert run.outcome.status is Status.SUCCESS, run.outcome.cause
    return seen


def enumeration_failure(enumerator, **variables):
    run = foreach(enumerator, step("nothing", lambda: None), **variables)
    assert run.outcome.status is Status.FAILURE
    return run.outcome.cause.message


def make_files(folder, *names):
    """Each file holds its own name."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(name.encode())
    return folder


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes().decode() for path in files}


def memory_store(name):
    """An empty folder in object storage, reached through the connection ``mem``."""
    from airflow.sdk import ObjectStoragePath
    from airflow.sdk.io import attach
    from fsspec.implementations.memory import MemoryFileSystem

    attach("memory", "mem", fs=MemoryFileSystem())
    folder = ObjectStoragePath(f"memory://mem@store/{name}")
    folder.mkdir(parents=True)
    return folder
