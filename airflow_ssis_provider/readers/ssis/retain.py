"""RetainSameConnection: all who use such a connection must run in one process."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

from airflow_ssis_provider.engine.context import CompileContext
from airflow_ssis_provider.model.nodes import Loop, Node, SequenceNode, child_path
from airflow_ssis_provider.readers.ssis.start import BODY

N = TypeVar("N", bound=Node)


def retain_connections(root: SequenceNode, users: dict[str, list[CompileContext]]) -> SequenceNode:
    """Mark the smallest container that holds all the users of each connection."""
    paths = {path for contexts in users.values() if (path := _holder(contexts)) is not None}
    return _marked(root, "", paths) if paths else root


def _holder(users: list[CompileContext]) -> str | None:
    lines = [list(ctx.outward()) for ctx in users]
    if len(users) == 1 and not any(isinstance(ctx.node, Loop) or ctx.event for ctx in lines[0]):
        return None
    shared = set.intersection(*({ctx.path for ctx in line} for line in lines))
    # A handler runs many times, each within the work of the node that it belongs to.
    outside = next((lines[0][place + 1 :] for place in range(len(lines[0]))[::-1] if lines[0][place].event), lines[0])
    return next(ctx.path for ctx in outside if ctx.path in shared and isinstance(ctx.node, SequenceNode))


def _marked(node: N, path: str, paths: set[str]) -> N:
    if not isinstance(node, SequenceNode):
        return node
    inner = (path if child.name == BODY else child_path(path, child.name) for child in node.children)
    children = tuple(_marked(child, its, paths) for child, its in zip(node.children, inner, strict=True))
    return replace(node, children=children, retain_connection=path in paths)
