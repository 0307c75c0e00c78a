"""A slow link to a server on this machine."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dev.servers.process import LOOPBACK


@contextmanager
def delayed(port: int, round_trip: float) -> Iterator[int]:
    """Yield a port that leads to ``port``, with half the seconds of a round trip added in each direction."""
    loop = asyncio.new_event_loop()

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError):
            while data := await reader.read(1 << 20):
                loop.call_later(round_trip / 2, writer.write, data)
        loop.call_later(round_trip, writer.close)

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection(LOOPBACK, port)
        await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))

    server = loop.run_until_complete(asyncio.start_server(connect, LOOPBACK, 0))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        server.close()
