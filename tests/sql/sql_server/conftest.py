import pytest

from dev.servers import NotInstalledError
from dev.servers.sql_server import DRIVERS
from tests.sql.sql_server.scripted import Scripted


@pytest.fixture(params=DRIVERS)
def server(request, monkeypatch):
    """A scripted server as the connection ``target``, once for each real driver."""
    pytest.importorskip(request.param, exc_type=ImportError)
    with Scripted(request.param) as scripted:
        try:
            monkeypatch.setenv("AIRFLOW_CONN_TARGET", scripted.uri(request.param))
        except NotInstalledError as error:
            pytest.skip(str(error))
        yield scripted
