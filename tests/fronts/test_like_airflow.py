"""The same graphs, as plain tasks and as loops' bodies, run the same steps the same number of times."""

import itertools
import os
import random
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta

from airflow.providers.standard.operators.python import BranchPythonOperator, PythonOperator, ShortCircuitOperator
from airflow.sdk import DAG, TriggerRule
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from airflow_ssis_provider import ForLoopOperator

RULES = [rule.value for rule in TriggerRule if rule != TriggerRule.ALL_DONE_SETUP_SUCCESS]
SEEDS = range(int(os.environ.get("BODIES", "30")))
_ERRORS = {"fail": ValueError, "give_up": AirflowFailException, "skip": AirflowSkipException}


@dataclass
class Node:
    name: str
    does: str = "succeed"
    after: tuple = ()
    rule: str = "all_success"
    role: str = ""
    retries: int = 0
    chooses: tuple = ()


def generated(seed):
    chance, nodes = random.Random(seed), []
    kinds = ["succeed"] * 6 + ["fail", "fail", "give_up", "skip", "flaky", "branch", "branch", "short_circuit"]
    for number in range(6):
        after = tuple(node.name for node in chance.sample(nodes, min(number, chance.choice([1, 1, 2]))))
        rule = chance.choice([rule for rule in RULES if rule != "always"] + ["all_success"] * 8)
        nodes.append(Node(f"s{seed}_{number}", chance.choice(kinds), after, rule, retries=chance.randrange(2)))
    if seed % 2:
        setup = Node(f"s{seed}_up", chance.choice(["succeed", "succeed", "fail", "skip"]), role="setup")
        nodes[0].after, nodes[0].rule = (setup.name,), "all_success"
        after = (setup.name, chance.choice(nodes).name)
        teardown = Node(f"s{seed}_down", chance.choice(["succeed", "fail"]), after, role="teardown")
        nodes = [setup, *nodes, teardown, Node(f"s{seed}_last", after=(teardown.name,))]
    for node in nodes:
        node.chooses = tuple(other.name for other in nodes if node.name in other.after and chance.random() < 0.5)
    return nodes


def every_rule():
    """Each rule after each mix of the four ways in which a task can end."""
    sources = [Node("good"), Node("bad", "fail"), Node("skipped", "skip"), Node("blocked", after=("bad",))]
    mixes = [mix for size in (1, 2) for mix in itertools.combinations([node.name for node in sources], size)]
    return sources + [Node(f"{rule}-{'-'.join(mix)}", after=mix, rule=rule) for rule in RULES for mix in mixes]


def operators(nodes, calls):
    made = {}
    for node in nodes:

        def work(node=node):
            calls[node.name] += 1
            if node.does in _ERRORS or (node.does == "flaky" and calls[node.name] == 1):
                raise _ERRORS.get(node.does, ValueError)("on purpose")
            return list(node.chooses) if node.does == "branch" else None

        kind = {"branch": BranchPythonOperator, "short_circuit": ShortCircuitOperator}.get(node.does, PythonOperator)
        task = made[node.name] = kind(
            task_id=node.name,
            python_callable=lambda work=work: work(),
            trigger_rule=node.rule,
            retries=node.retries,
            retry_delay=timedelta(0),
        )
        task.set_upstream([made[name] for name in node.after])
        if node.role:
            getattr(task, f"as_{node.role}")()
    return list(made.values())


def is_a_race(nodes, states):
    """Whether Airflow's own result depends on the order in which it sees tasks end."""
    feeds = {name for node in nodes for name in node.after}
    chooses = any(node.does in ("branch", "short_circuit") and states[node.name] == "success" for node in nodes)
    for node in nodes:
        seen = {states[name] for name in node.after}
        if node.name in feeds and "skipped" in seen and seen & {"failed", "upstream_failed"}:
            return True  # it is skipped or blocked, whichever comes first
        if chooses and node.rule.startswith("one_") and len(node.after) > 1:
            return True  # it may start before it is skipped
    return False


def compare(run_dag, name, graphs):
    plain, looped = Counter(), Counter()
    with DAG(f"{name}_plain") as dag:
        for nodes in graphs:
            operators(nodes, plain)
    states = {ti.task_id: ti.state for ti in run_dag(dag, None).get_task_instances()}
    with DAG(f"{name}_looped") as dag:
        for number, nodes in enumerate(graphs):
            once = {"variables": {"i": 0}, "condition": "@i < 1", "assign": "@i = @i + 1"}
            ForLoopOperator(task_id=f"loop_{number}", body=operators(nodes, looped), **once)
    run_dag(dag, None)
    settled = [nodes for nodes in graphs if not is_a_race(nodes, states)]
    assert len(settled) > len(graphs) * 2 // 3
    differences = [
        [(node, states[node.name], plain[node.name], looped[node.name]) for node in nodes]
        for nodes in settled
        if any(plain[node.name] != looped[node.name] for node in nodes)
    ]
    assert not differences, "\n\n".join("\n".join(map(str, graph)) for graph in differences)


def test_every_trigger_rule(run_dag):
    good, *others = every_rule()
    # In a loop operator a step with no edge would follow the one before it, so give the sources a common start.
    for node in others[:2]:
        node.after = (good.name,)
    compare(run_dag, "rules", [[good, *others]])


def test_generated_bodies(run_dag):
    compare(run_dag, "generated", [generated(seed) for seed in SEEDS])
