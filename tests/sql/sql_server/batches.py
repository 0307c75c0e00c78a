"""Generates T-SQL batches whose statements, and whose count of changed rows, are known."""

import random
from typing import NamedTuple

TABLES = "CREATE TABLE t (a int, b int); CREATE TABLE u (a int, b int); INSERT t VALUES (1, 1), (2, 2), (3, 3)"
# Each with the rows that it changes, which no other statement alters.
WRITES = {
    "UPDATE t SET b = CASE WHEN a > 1 THEN CASE b WHEN 0 THEN 1 ELSE 2 END ELSE 3 END": 3,
    "update x set b = (select max(a) from t) from t x where a < 3": 2,
    "UPDATE [t] SET b = 1 WHERE 'DELETE; END' <> '' /* INSERT /* ELSE */ ; */ AND a = 1": 1,
    "DELETE u WHERE a IS NULL AND EXISTS (SELECT 1 FROM t WHERE a = 9)": 0,
    "DELETE FROM t WHERE a > 3": 0,
    "INSERT u VALUES (1, 1), (2, 2)": 2,
    "INSERT INTO u DEFAULT VALUES": 1,
    "INSERT INTO u (a) SELECT a FROM t UNION ALL SELECT 4 UNION SELECT 5 EXCEPT SELECT 1": 4,
    "INSERT INTO u (a) (SELECT a FROM t)": 3,
    "WITH c (a) AS (SELECT 1 UNION SELECT 2), d AS (SELECT a FROM c) INSERT u (a) SELECT a FROM d": 2,
    "WITH c AS (SELECT 1 AS a) UPDATE t SET b = 2 WHERE a IN (SELECT a FROM c)": 1,
}
OTHERS = [
    "SELECT CASE a WHEN 1 THEN 'x' ELSE 'y' END AS [delete] FROM t",
    "SELECT a FROM t UNION ALL SELECT b FROM t INTERSECT SELECT 1",
    "WITH c AS (SELECT a FROM t) SELECT a FROM c",
    "SET NOCOUNT ON",
    "SET NOCOUNT OFF",
    "PRINT 'UPDATE t'",
]
SETTINGS = ["SET DATEFORMAT dmy", "SET XACT_ABORT ON"]
# These are only to be read: they need more than the two tables, or more than Babelfish has.
UNRUN_WRITES = [
    "UPDATE t WITH (ROWLOCK) SET b = 0 OUTPUT inserted.a WHERE a > 1",
    "INSERT INTO u (a) ((SELECT 1) UNION (SELECT 2))",
    "INSERT INTO u (a) SELECT a FROM t ORDER BY a OFFSET 1 ROWS FETCH NEXT 1 ROW ONLY",
    "INSERT INTO u (a) SELECT a FROM t ORDER BY a OFFSET 1 ROWS",
    "MERGE u USING t ON u.a = t.a WHEN MATCHED AND t.b = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET b = 1 "
    "WHEN NOT MATCHED THEN INSERT (a) VALUES (t.a);",
    "WITH c AS (SELECT 1 AS a) MERGE u USING c ON 1 = 0 WHEN NOT MATCHED THEN INSERT DEFAULT VALUES;",
    "BULK INSERT u FROM 'f' WITH (FIRSTROW = 2)",
    "INSERT TOP (2) INTO u SELECT x.a, y.a FROM t x INNER MERGE JOIN t y ON x.a = y.a OPTION (MERGE JOIN)",
    "INSERT u EXEC p 1",
    "INSERT u SELECT * FROM (DELETE t OUTPUT deleted.*) d",
    "DELETE TOP (5) t WHERE CURRENT OF c",
    "UPDATE t SET b = {fn ABS(-1)}, g = geography::Point(1, 2, 4326)",
]
UNRUN_OTHERS = [
    "GRANT SELECT, INSERT, UPDATE (a), DELETE ON t TO someone WITH GRANT OPTION",
    "REVOKE GRANT OPTION FOR DELETE ON OBJECT::t FROM someone CASCADE",
    "DENY CREATE TABLE, ALTER TO someone",
    "DECLARE c CURSOR LOCAL FOR SELECT a FROM t FOR UPDATE OF b",
    "DECLARE d CURSOR LOCAL FOR SELECT a FROM t FOR UPDATE",
    "OPEN c",
    "FETCH NEXT FROM c INTO @a",
    "ALTER TABLE u ADD FOREIGN KEY (a) REFERENCES t (a) ON DELETE CASCADE ON UPDATE NO ACTION",
    "ALTER TABLE u ADD FOREIGN KEY (a) REFERENCES t (a) ON UPDATE SET NULL ON DELETE SET DEFAULT",
    "ALTER TABLE u ALTER COLUMN a bigint",
    "ALTER TABLE u DROP COLUMN IF EXISTS c",
    "ALTER TABLE u SET (LOCK_ESCALATION = AUTO)",
    "ALTER DATABASE d SET AUTO_SHRINK ON",
    "ALTER DATABASE d SET SINGLE_USER WITH ROLLBACK IMMEDIATE",
    "ALTER DATABASE SCOPED CONFIGURATION SET MAXDOP = 1",
    "ALTER DATABASE d MODIFY NAME = e",
    "ALTER FULLTEXT INDEX ON t SET CHANGE_TRACKING AUTO",
    "ALTER PARTITION FUNCTION f() MERGE RANGE (1)",
    "ALTER FULLTEXT INDEX ON t START UPDATE POPULATION",
    "CREATE SECURITY POLICY s ADD BLOCK PREDICATE f(a) ON t AFTER INSERT, ADD BLOCK PREDICATE f(a) ON t BEFORE DELETE",
    "CREATE TABLE v (a int REFERENCES t ON DELETE CASCADE)",
    "DROP TABLE IF EXISTS v",
    "DROP VIEW w",
    "UPDATE STATISTICS t WITH FULLSCAN",
    "BEGIN TRANSACTION nightly WITH MARK 'load'",
    "END CONVERSATION @h WITH CLEANUP",
    "RAISERROR('x', 0, 1) WITH NOWAIT",
    "THROW 50000, 'x', 1",
]
CONDITIONS = {
    "1 = 1": True,
    "EXISTS (SELECT 1 FROM t WHERE a = 9)": False,
    "CASE WHEN 1 = 0 THEN 0 ELSE 1 END = 1": True,
    "(SELECT COUNT(*) FROM t) > 5": False,
}


class Batch(NamedTuple):
    """:param statements: those that are not flow control, in order"""

    text: str
    statements: list[str]
    rows: int = 0


class Generator:
    """:param runnable: use only what a server can run, given ``TABLES``"""

    def __init__(self, seed, runnable=False):
        self.chance, self.names = random.Random(seed), 0
        self.choices = [*WRITES, *OTHERS, *SETTINGS, *([] if runnable else UNRUN_WRITES + UNRUN_OTHERS)]

    def batch(self, depth=2):
        parts = [self.statement(depth) for _ in range(self.chance.randint(1, 4))]
        text = parts[0].text
        for part in parts[1:]:
            needed = part.text.startswith(("WITH", "THROW")) and not text.endswith(";")
            text += ";" * needed + self.chance.choice([" ", "\n", " -- END; DELETE\n", "/**/"]) + part.text
        return Batch(text, [each for part in parts for each in part.statements], sum(part.rows for part in parts))

    def statement(self, depth):
        kind = self.chance.choice(["simple"] * 5 + ["if", "else", "while", "try", "label"] * bool(depth))
        if kind == "simple":
            return self.simple()
        self.names += 1
        name, (condition, holds) = f"n{self.names}", self.chance.choice(list(CONDITIONS.items()))
        first, second = self.body(depth), self.body(depth)
        both = first.statements + second.statements
        if kind == "if":
            return Batch(f"IF {condition} {first.text}", first.statements, first.rows * holds)
        if kind == "else":
            return Batch(f"IF {condition} {first.text} ELSE {second.text}", both, (first if holds else second).rows)
        if kind == "while":
            start, step = f"DECLARE @{name} int = 0", f"SET @{name} += 1"
            text = f"{start} WHILE @{name} < 2 BEGIN {first.text} {step} END"
            return Batch(text, [start, *first.statements, step], first.rows * 2)
        if kind == "try":
            return Batch(f"BEGIN TRY {first.text} END TRY BEGIN CATCH {second.text} END CATCH", both, first.rows)
        text = f"GOTO {name}; {first.text} {name}: {second.text}"
        return Batch(text, [f"GOTO {name}", *both], second.rows)

    def body(self, depth):
        if self.chance.random() < 0.5:
            return self.simple()
        inner = self.batch(depth - 1)
        return inner._replace(text=f"BEGIN {inner.text} END")

    def simple(self):
        text = self.chance.choice(self.choices)
        return Batch(text + ";" * (not text.endswith(";") and self.chance.random() < 0.3), [text], WRITES.get(text, 0))
