"""A script for the TDS server, to which a test adds only its own replies."""

import re

from dev.servers.tds import Message, Result, TdsServer

CATALOG = ["name nvarchar", "type nvarchar", *(f"c{place} int" for place in range(5))]


class Scripted(TdsServer):
    """Answers what the provider asks for itself, and anything else as the test has said, or with nothing."""

    def __init__(self, driver):
        super().__init__(self.reply)
        self.driver, self.rules, self.tables, self.depth = driver, [], {}, 0

    def on(self, words, *parts):
        """Reply to a request that has these words. The latest rule wins. A function of the request may give parts."""
        self.rules.insert(0, (words, parts))

    def table(self, name, *columns):
        self.tables[f"[{name}]"] = columns
        self.on(f"SELECT * FROM [{name}] WHERE 1 = 0", Result(columns))

    def sent(self, words):
        return [request for request in self.requests if words in request.text]

    def reply(self, request):
        text = request.text
        for words, parts in self.rules:
            if words in text:
                return parts[0](request) if parts and callable(parts[0]) else parts
        if text.startswith("BEGIN TRANSACTION") or "COMMIT TRANSACTION" in text or "> 0 ROLLBACK" in text:
            self.depth = text.count("BEGIN TRANSACTION")
        if "sys.columns" in text:
            columns = (re.split("[ (]", column) for column in self.tables.get(request.parameters[0][1], ()))
            return [Result(CATALOG, [(name, kind, 38, 7, 0, 0, None) for name, kind, *_ in columns])]
        if text.startswith("PRINT"):
            return [Message("")]
        if text == "SELECT @@TRANCOUNT":
            return [Result([" int"], [(self.depth,)])]
        return [counted(1)] if text.endswith("AS ssis_rows") else []


def counted(rows):
    return Result(["ssis_rows bigint"], [(rows,)])
