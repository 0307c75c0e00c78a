"""A scripted server that SQL Server's real drivers log in to. It speaks TDS 7.4, from [MS-TDS], and knows no SQL."""

from dev.servers.tds.replies import Count, Drop, Error, Message, Pause, Result
from dev.servers.tds.requests import Request
from dev.servers.tds.server import TdsServer

__all__ = ["Count", "Drop", "Error", "Message", "Pause", "Request", "Result", "TdsServer"]
