"""A throw-away MariaDB."""

import os
from functools import partial
from importlib.util import find_spec
from uuid import uuid4

from dev.servers.database import Database
from dev.servers.process import LOOPBACK, run
from dev.servers.server import NotInstalledError, Server, find_program


class MariaDB(Server):
    """:param fsync: benchmarks need commits to cost what they really cost"""

    def __init__(self, *, fsync: bool = False) -> None:
        self._fsync = fsync
        self._install = find_program("mariadb-install-db")
        self._daemon = find_program("mariadbd", "/usr/sbin")
        if not find_spec("MySQLdb"):
            raise NotInstalledError("mysqlclient is not installed: it comes with the dev-servers extra")

    def create_database(self, name: str | None = None) -> Database:
        name = name or f"db_{uuid4().hex}"
        self._database("mysql").query(f"create database `{name}` character set utf8mb4")
        return self._database(name)

    def _start(self) -> None:
        flags = [
            "--no-defaults",
            f"--datadir={self.folder / 'data'}",
            "--innodb-log-file-size=8M",
            f"--innodb-flush-log-at-trx-commit={int(self._fsync)}",
            *(["--user=root"] if os.geteuid() == 0 else []),
        ]
        run([self._install, *flags, "--auth-root-authentication-method=normal", "--skip-test-db"], cwd=self.folder)
        # The socket's path is relative because a whole one may pass the limit of about 100 characters.
        network = [f"--bind-address={LOOPBACK}", f"--port={self.port}", "--socket=socket", "--skip-name-resolve"]
        self.process = self._spawn([self._daemon, *flags, *network], self.folder / "mariadb.log", cwd=self.folder)
        self._wait_until(self._listening, self.process)

    def _database(self, name: str) -> Database:
        import MySQLdb

        uri = f"mysql://root@{LOOPBACK}:{self.port}/{name}?charset=utf8mb4"
        connect = partial(
            MySQLdb.connect,
            host=LOOPBACK,
            port=self.port,
            user="root",
            database=name,
            charset="utf8mb4",
            autocommit=True,
        )
        return Database("mariadb", uri, uri, connect)
