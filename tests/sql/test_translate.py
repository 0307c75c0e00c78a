from tests.steps.sql.test_execute import attempt, execute

ROW = "FROM dbo.item AS i"
# What SQL Server's documentation says of each, for the row in the table.
MEANINGS = {
    "a + b": "12",
    "i.a + '-' + b + ?": "1-2x",
    "REPLACE(a, '1', '3') + REPLACE(b, '2', '4')": "34",
    "n + m": 9,
    "ISNULL(a, b) + UPPER(b)": "12",
    "(SELECT x + x FROM (SELECT a AS x FROM item) AS inner_one)": "11",
    "CASE WHEN n > 1 THEN a ELSE NULL END + b": "12",
    "n / m": 3,
    "-n / m * 2": -6,
    "(n + 1) / (m + 1) / 2": 1,
    "price / m": 3.5,
    "n / 2.0": 3.5,
    "(SELECT COUNT(*) / 2 FROM item)": 0,
    "(SELECT AVG(v) FROM (SELECT n AS v FROM item UNION ALL SELECT m FROM item) AS both_rows)": 4,
    "AVG(n) OVER ()": 7,
    "CAST(price / 4 AS int)": 1,
    "CONVERT(int, 2.9)": 2,
    "CAST(n AS bit)": 1,
    "CAST('abc' AS varchar(2)) + CAST(n AS nvarchar(max))": "ab7",
    "CAST(price / 3 AS decimal(5, 1))": 2.3,
    "LEN(a + '  ')": 1,
    "DATEDIFF(day, at, '2024-01-02 01:00:00')": 1,
}


def test_operators_keep_their_meaning(each_database):
    each_database.query("create table item (a varchar(5), b text, n int, m bigint, price decimal(5, 2), at timestamp)")
    each_database.query("insert into item values ('1', '2', 7, 2, 7, '2024-01-01 23:00:00')")
    settings = {"parameters": ["s"], "result_set": "full", "results": {0: "rows"}, "translate": True}
    (row,) = execute(f"SELECT {', '.join(MEANINGS)} {ROW}", {"s": "x", "rows": object}, **settings)["rows"]
    found = [value if isinstance(value, str) else float(value) for value in row]
    assert dict(zip(MEANINGS, found, strict=True)) == MEANINGS


def test_a_table_that_the_script_makes_has_known_types(each_database):
    sql = "CREATE TABLE t (a varchar(5), n int); INSERT INTO t VALUES ('1', 3); UPDATE t SET a = a + a, n = n / ?"
    execute(sql, {"two": 2}, parameters=["two"], translate=True)
    assert each_database.query("select * from t") == [("11", 1)]


def test_what_would_change_its_meaning_fails(database):
    database.query("create table item (a, b, at datetime)")
    for text in (
        "a + b",
        "AVG(a)",
        "at + 1",
        "CAST(at AS int)",
        "DATEDIFF(mm, at, at)",
        "IIF(a LIKE '[ab]%', 1, 0)",
    ):
        assert "cannot be translated" in attempt(f"SELECT {text} {ROW}", translate=True).outcome.cause.message
