"""Real, throw-away servers on loopback ports. Each is a context manager, and none imports Airflow."""

from dev.servers.airflow import Airflow
from dev.servers.client import Client, Run, RunError
from dev.servers.database import Database, duckdb_database, sqlite_database
from dev.servers.mariadb import MariaDB
from dev.servers.postgres import Postgres
from dev.servers.process import Process, free_port, wait_until
from dev.servers.redis import Redis
from dev.servers.repository import Repository
from dev.servers.s3 import S3
from dev.servers.server import NotInstalledError
from dev.servers.sql_server import SqlServer

__all__ = [
    "S3",
    "Airflow",
    "Client",
    "Database",
    "MariaDB",
    "NotInstalledError",
    "Postgres",
    "Process",
    "Redis",
    "Repository",
    "Run",
    "RunError",
    "SqlServer",
    "duckdb_database",
    "free_port",
    "sqlite_database",
    "wait_until",
]
