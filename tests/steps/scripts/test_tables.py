"""A DataTable gives what it does on Windows, or the step fails."""

import pytest

from tests.readers import packages as p
from tests.steps.scripts import scripts as s

TABLE = """var t = new DataTable(); t.Columns.Add("a"); t.Columns.Add("n", typeof(int));
t.Rows.Add("Zoe", 1); t.Rows.Add("Émile", 3); t.Rows.Add("Straße", 2);
"""


def test_fields_are_read_and_set_by_type(tmp_path):
    body = f"""{TABLE}var row = t.Rows[0];
    Say(string.Join(",", t.AsEnumerable().OrderBy(r => r.Field<string>(0)).Select(r => r.Field<int>("n"))));
    row.SetField("a", 0.1 + 0.2); row.SetField<int?>(1, null);
    Say(row.Field<string>(t.Columns[0])); Say(row.Field<int?>("n") ?? -1);"""
    assert s.said(tmp_path, s.task(body)) == ["3,2,1", "0.3", "-1"]


def test_visual_basic_has_fields_too(tmp_path):
    body = """Dim t As New DataTable
    t.Columns.Add("n", GetType(Integer))
    t.Rows.Add(1).SetField("n", 5)
    Say(t.Rows(0).Field(Of Integer)("n"))"""
    assert s.said(tmp_path, s.task(body, vb=True)) == ["5"]


def test_filters_and_sorts_work_where_the_order_of_text_plays_no_part(tmp_path):
    body = f"""{TABLE}t.DefaultView.RowFilter = "a <> 'zoe' and n > 1 and len(a) > 2"; t.DefaultView.Sort = "n";
    foreach (DataRowView row in t.DefaultView) Say(row["a"]);
    Say(new DataView(t, "a like 'z*'", "[n] desc", DataViewRowState.CurrentRows).Count);
    Say(t.Select("n < 3", "n desc")[0]["a"]); Say(t.Compute("sum(n)", ""));"""
    assert s.said(tmp_path, s.task(body)) == ["Straße", "Émile", "1", "Straße", "6"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("""t.DefaultView.RowFilter = "a >= 'A' and a < 'N'";""", "would not compare"),
        ("""new DataView(t, "[A] < 'N'", "", DataViewRowState.CurrentRows);""", "would not compare"),
        ('t.Compute("max(a)", "");', "would not compare"),
        ('t.DefaultView.Sort = "n, a DESC";', "would not sort"),
        ("""t.Select("a = 'strasse'");""", "ignores or expands"),
        ("""t.DefaultView.RowFilter = "a = 'gross'"; t.Rows.Add("Groß", 4);""", "ignores or expands"),
    ],
)
def test_a_comparison_of_text_that_windows_could_answer_otherwise_fails(tmp_path, code, expected):
    assert expected in s.error(tmp_path, s.task(f"{TABLE}try {{ {code} }} catch {{ }}"))


def test_check_refuses_a_computed_column(tmp_path):
    script = s.task(f"""{TABLE}t.Columns.Add("b", typeof(bool), "a < 'N'");""")
    assert "would compare text otherwise" in s.problem(tmp_path, script)


def test_rows_keep_their_states_in_a_variable(tmp_path):
    body = f"""{TABLE}t.AcceptChanges(); t.Rows[1]["n"] = 9; t.LoadDataRow(new object[] {{ 0.1 + 0.2, 4 }}, false);
    Dts.Variables["rows"].Value = t;"""
    read = 'foreach (DataRow row in ((DataTable)Dts.Variables["rows"].Value).Rows) Say(row[0] + " " + row.RowState);'
    steps = s.task(body, name="Make", writes="rows"), s.task(read, reads="rows"), p.chain("Make", "Script")
    found = s.said(tmp_path, p.variable("rows"), *steps)
    assert found == ["Zoe Unchanged", "Émile Modified", "Straße Unchanged", "0.3 Added"]


def test_what_a_variable_cannot_keep_of_a_table_is_refused(tmp_path):
    body = f'{TABLE}t.AcceptChanges(); t.Rows[0].Delete(); Dts.Variables["rows"].Value = t;'
    assert "call AcceptChanges()" in s.error(tmp_path, p.variable("rows"), s.task(body, writes="rows"))
    for code in ("t.RejectChanges();", 'Say(t.Rows[0]["n", DataRowVersion.Original]);'):
        assert "original values" in s.problem(tmp_path, s.task(TABLE + code))
