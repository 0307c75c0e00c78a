"""A failed step leaves the variables exactly as it found them."""

import copy
import heapq
import random
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass

import pytest

from airflow_ssis_provider import PackageVariable
from airflow_ssis_provider.engine import copies, secrets
from airflow_ssis_provider.model.nodes import Status
from tests.engine.resuming import Tries
from tests.support import counting, package, run_package, step, variables


def some_value(chance, depth=2, size=3):
    if not depth or chance.random() < 0.2:
        return chance.choice([chance.randrange(50), "text", None, (1, [2])])
    members = [some_value(chance, depth - 1) for _ in range(size)]
    makers = [list, deque, lambda _: deque(members, size), lambda _: set(range(size)), lambda _: Counter(range(size))]
    makers += [lambda _, kind=kind: kind(enumerate(members)) for kind in (dict, OrderedDict)]
    return chance.choice([*makers, lambda _: defaultdict(list, enumerate(members))])(members)


def containers(value):
    if isinstance(value, list | deque | dict | set):
        yield value
    if isinstance(value, list | deque | dict | tuple):
        for member in list(value.values() if isinstance(value, dict) else value)[:6]:
            yield from containers(member)


SEQUENCE_EDITS = [
    lambda c, n, v: c.append(v),
    lambda c, n, v: c.extend([v, n]),
    lambda c, n, v: c.insert(n - 3, v),
    lambda c, n, v: c.__setitem__(n - 3, v),
    lambda c, n, v: c.__setitem__(slice(n, n + 2), [v]),
    lambda c, n, v: c.__delitem__(n - 3),
    lambda c, n, v: c.__delitem__(slice(n, None, 9)),
    lambda c, n, v: c.pop(),
    lambda c, n, v: c.remove(c[n]),
    lambda c, n, v: c.reverse(),
    lambda c, n, v: c.sort(key=lambda each: isinstance(each, int)),
    lambda c, n, v: c.appendleft(v),
    lambda c, n, v: c.popleft(),
    lambda c, n, v: c.rotate(n),
]
SET_EDITS = [
    lambda c, n, v: c.add(n),
    lambda c, n, v: c.discard(n),
    lambda c, n, v: c.update([n, 900]),
    lambda c, n, v: c.difference_update([n]),
    lambda c, n, v: c.symmetric_difference_update([n, 901]),
]
DICT_EDITS = [
    lambda c, n, v: c.__setitem__(n, n if isinstance(c, Counter) else v),
    lambda c, n, v: c.__delitem__(n),
    lambda c, n, v: c[n + 1000],
    lambda c, n, v: c.pop(n, None),
    lambda c, n, v: c.popitem(),
    lambda c, n, v: c.setdefault(n, n if isinstance(c, Counter) else v),
    lambda c, n, v: c.update({n: 1, 900: 2}),
    lambda c, n, v: c.move_to_end(n, n % 2),
]


def edit(value, seed):
    chance = random.Random(seed)
    for _ in range(chance.randrange(1, 6)):
        container = chance.choice(list(containers(value)))
        edits = (
            DICT_EDITS if isinstance(container, dict) else SET_EDITS if isinstance(container, set) else SEQUENCE_EDITS
        )
        try:
            chance.choice(edits)(container, chance.randrange(6), some_value(chance, 1))
        except (AttributeError, LookupError, TypeError):  # not an edit for this kind, or for one this short
            continue


def shape(value):
    """Shows order and kind, which == overlooks."""
    kind = type(copy.copy(value)).__name__
    if isinstance(value, dict):
        return kind, [(key, shape(member)) for key, member in value.items()]
    if isinstance(value, list | deque | tuple):
        return kind, getattr(value, "maxlen", None), list(map(shape, value))
    return sorted(value) if isinstance(value, set) else value


@pytest.mark.parametrize("how", ["retried", "tolerated", "resumed"])
@pytest.mark.parametrize("size", [3, 150])
def test_failed_tries_leave_no_trace(size, how):
    for seed in range(25):
        start = {"data": some_value(random.Random(seed), 3, size)}
        expected, failed = copy.deepcopy(start), set()

        def work(ssis, seed=seed, expected=expected, failed=failed):
            assert shape(ssis["state"]) == shape(expected)
            if ssis["i"] % 2 and ssis["i"] not in failed:
                failed.add(ssis["i"])
                edit(ssis["state"], f"{seed} {ssis['i']} in vain")
                raise ValueError("boom")
            edit(ssis["state"], f"{seed} {ssis['i']}")
            edit(expected, f"{seed} {ssis['i']}")

        limit = {"max_error_count": 0 if how == "tolerated" else 1}
        body = step("work", work, retry_delays=(0,) * (how == "retried"))
        tries = Tries(package(counting(8, body, **limit), variables={"state": start}, **limit))
        while (outcome := tries.next()).status is Status.FAILURE:
            assert "boom" in outcome.cause.message, seed
        assert all("boom" in failure.message for failure in outcome.failures), seed
        assert shape(variables(tries.run)["state"]) == shape(expected), seed


@dataclass
class Total:
    n: int = 0


def fail_once_after(change, initial):
    tried = []

    def work(ssis):
        change(ssis)
        tried.append(True)
        if len(tried) == 1:
            raise ValueError("boom")

    run = run_package(package(counting(1, step("work", work, retry_delays=(0,))), variables={"state": initial}))
    assert run.outcome.status is Status.SUCCESS, run.outcome.cause
    return variables(run)["state"]


@pytest.mark.parametrize("size", [1, 5000])
def test_an_object_of_any_class_is_put_back(size):
    def add(ssis):
        ssis["state"][0].n += 1

    assert fail_once_after(add, [Total() for _ in range(size)])[0] == Total(1)


def push(heap):
    heapq.heappush(heap, -1)


@pytest.mark.parametrize("change", [lambda ssis: heapq.heappush(ssis["state"], -1), lambda ssis: push(ssis["state"])])
def test_a_heap_is_put_back(change):
    assert fail_once_after(change, list(range(5000))).count(-1) == 1


@pytest.mark.parametrize("secret", [False, True])
def test_the_work_grows_with_the_changes_and_not_with_the_size(monkeypatch, secret):
    monkeypatch.setenv("AIRFLOW_VAR_KEY", "s3cret-value")
    calls = Counter()

    def counted(holder, name):
        original = getattr(holder, name)
        monkeypatch.setattr(holder, name, lambda *args: (calls.update([name]), original(*args))[1])

    counted(copies, "_rebuilt"), counted(secrets.Secrets, "found_in")

    def cost(count):
        calls.clear()
        add = step("add", lambda ssis: ssis["state"]["rows"].append({"id": ssis["i"], "tags": ["a"]}))
        declared = {"state": {"rows": []}} | ({"key": PackageVariable("key", sensitive=True)} if secret else {})
        assert len(variables(run_package(package(counting(count, add), variables=declared)))["state"]["rows"]) == count
        return calls.total()

    assert cost(2000) < 5 * cost(500)


def test_a_secret_put_deep_into_a_large_value_is_refused_and_taken_out(monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_KEY", "s3cret-value")
    declared = {"state": [{"n": [n]} for n in range(500)], "key": PackageVariable("key", sensitive=True)}
    leak = step("leak", lambda ssis: ssis["state"][250]["n"].append(f"Bearer {ssis['key']}"))
    run = run_package(package(counting(2, leak), variables=declared))
    assert "a sensitive value" in run.outcome.cause.message
    assert variables(run)["state"] == declared["state"]
