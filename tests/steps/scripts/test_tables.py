"""A DataTable gives what it does on Windows, or the step fails."""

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
