"""Cuts a connection off from a server that ignores a cancellation. Few drivers say which socket is theirs."""

from __future__ import annotations

import os
import socket
import stat
from collections.abc import Iterable
from contextlib import suppress

Socket = tuple[int, int]  # its descriptor, and its inode, since a descriptor is reused


def open_sockets() -> set[Socket]:
    found = set()
    for name in os.listdir("/dev/fd"):
        with suppress(OSError):
            if stat.S_ISSOCK((status := os.fstat(int(name))).st_mode):
                found.add((int(name), status.st_ino))
    return found


def shut_down(sockets: Iterable[Socket]) -> None:
    """Unlike closing them, this is safe while a driver waits on one in another thread."""
    for descriptor, _ in open_sockets().intersection(sockets):
        with suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as twin:
            twin.shutdown(socket.SHUT_RDWR)
