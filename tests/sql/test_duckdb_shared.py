"""The tests of other databases that need neither savepoints nor procedures, once more on DuckDB."""

# ruff: noqa: F401
import pytest

from tests.dataflow.test_databases import (
    people,
    test_a_fault_of_the_whole_load_is_never_redirected,
    test_a_source_that_writes_is_undone_too,
    test_a_table_name_is_only_a_name,
    test_an_empty_string_is_not_null,
    test_every_type_goes_in_and_comes_out,
    test_lookup,
    test_null_becomes_the_default_unless_it_is_kept,
    test_reading_the_table_that_is_loaded,
    test_the_flow_joins_a_transaction,
)
from tests.engine import test_kills
from tests.engine.databases.test_pool import (
    test_a_marker_commits_with_the_work,
    test_a_script_that_failed_halfway_repeats_nothing,
    test_a_temporary_table_needs_a_retained_connection,
    test_transactions_in_sql,
)
from tests.engine.test_faults import (
    test_a_mistake_in_the_dag_stops_at_the_first_item,
    test_a_table_that_the_item_names_is_the_items_fault,
    test_rows_that_the_database_refuses_are_tolerated,
    test_sql_that_varies_is_the_items_fault_only_after_it_has_worked,
)
from tests.engine.test_ledger import (
    strike,
    test_a_commit_that_nobody_heard_of_is_not_repeated,
    test_a_flows_load_is_not_repeated_and_its_file_is_not_lost,
    test_a_script_goes_on_after_its_last_commit,
    test_a_try_that_has_been_overtaken_cannot_commit,
)
from tests.steps.enumerators.test_databases import test_the_catalogue
from tests.steps.sql.test_execute import (
    test_a_result_that_does_not_fit_undoes_the_write,
    test_a_timeout_cancels_the_statement,
    test_an_endless_result_is_refused_while_fetching,
    test_full_result,
    test_markers_are_bound_and_everything_else_stays_text,
    test_named_markers,
    test_values_keep_their_types,
)


@pytest.fixture
def database(make_database):
    return make_database("duckdb")


@pytest.fixture
def each_database(database):
    return database


@pytest.fixture
def each_driver(database):
    return database


def test_no_kill_repeats_or_loses_anything(database, monkeypatch):
    monkeypatch.setattr(test_kills, "SEEDS", test_kills.SEEDS // 6)
    test_kills.test_no_kill_repeats_or_loses_anything(database, monkeypatch, "mixed")
