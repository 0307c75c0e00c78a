"""The statements of a T-SQL batch are found without semicolons, and only those that write are counted."""

import re
from itertools import product

import pytest

from airflow_ssis_provider.sql.dialects.sql_server.batch import spans, tokenize_tsql, with_count
from airflow_ssis_provider.sql.dialects.sql_server.traits import traits_of
from airflow_ssis_provider.sql.statement import Trait, words_of
from tests.sql.sql_server.batches import SETTINGS, TABLES, UNRUN_WRITES, WRITES, Generator
from tests.steps.sql.test_execute import execute

FLOW = re.compile(r"(IF|ELSE|WHILE|BEGIN|END|\w+ :)(?! TRANSACTION| CONVERSATION)\b|\w+ :|$")
COUNTED = re.compile(r"(?s) BEGIN ((?:(?! BEGIN ).)*?);? SET @ssis_rows \+= ROWCOUNT_BIG\(\) END")


def worded(text):
    return " ".join(words_of(list(tokenize_tsql(text)))).rstrip(" ;")


def check(text, statements):
    tokens = list(tokenize_tsql(text))
    words = words_of(tokens)
    found = [" ".join(words[span.first : span.end]).rstrip(" ;") for span in spans(words)]
    assert [each for each in found if not FLOW.match(each)] == list(map(worded, statements)), text

    writes = [each.rstrip(";") for each in statements if each in WRITES or each in UNRUN_WRITES]
    traits = traits_of(f" {' '.join(words)} ")
    assert (Trait.CHANGES in traits) == bool(writes), text
    assert (Trait.STATEFUL in traits) == any(each in SETTINGS for each in statements), text
    assert not (writes and {Trait.QUERY, Trait.HARMLESS} & traits), text

    sent = with_count(tokens, words)
    given = set(map(id, tokens))
    assert [token for token in sent if id(token) in given] == tokens
    if len(found) > 1:
        assert COUNTED.findall("".join(token.text for token in sent)) == writes, text


def test_each_statement_after_each_other():
    choices = Generator(0).choices
    for first, second in product(choices, choices):
        if not second.startswith(("WITH", "THROW")):
            check(f"{first} {second}", [first, second])


def test_generated_batches():
    for seed in range(200):
        batch = Generator(seed).batch()
        check(batch.text, batch.statements)


@pytest.mark.parametrize("database", ["pymssql", "pyodbc"], indirect=True)
def test_a_server_runs_them_and_counts_right(database):
    database.query(TABLES)
    for seed in range(12):
        batch = Generator(seed, runnable=True).batch()
        if not WRITES.keys().isdisjoint(batch.statements):
            assert execute(batch.text, {"n": 0}, row_count="n")["n"] == batch.rows, batch.text
