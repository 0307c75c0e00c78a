"""A throw-away S3, by moto."""

import json
import sys
from importlib.util import find_spec

import httpx

from dev.servers.process import LOOPBACK
from dev.servers.server import NotInstalledError, Server


class S3(Server):
    """
    A server with one empty bucket, which it keeps in memory.

    Give its clients ``connection`` and ``ENV``, so that they look for no other credentials or host.
    """

    BUCKET = "airflow"
    ENV = {"AWS_EC2_METADATA_DISABLED": "true", "NO_PROXY": LOOPBACK, "no_proxy": LOOPBACK}  # noqa: RUF012

    def __init__(self) -> None:
        if not find_spec("moto"):
            raise NotInstalledError("moto is not installed: it comes with the dev-servers extra")

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    @property
    def connection(self) -> str:
        extra = {"endpoint_url": self.url, "region_name": "us-east-1"}
        return json.dumps({"conn_type": "aws", "login": "dummy-key", "password": "dummy-secret", "extra": extra})

    def _start(self) -> None:
        command = [sys.executable, "-m", "moto.server", "--host", LOOPBACK, "--port", str(self.port)]
        self._wait_until(self._listening, self._spawn(command, self.folder / "s3.log", cwd=self.folder))
        httpx.put(f"{self.url}/{self.BUCKET}", timeout=120, trust_env=False).raise_for_status()
