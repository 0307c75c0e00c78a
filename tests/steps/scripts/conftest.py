import pytest

from airflow_ssis_provider.steps.scripts import compiling, sdk


@pytest.fixture(scope="session")
def script_cache(tmp_path_factory):
    if not sdk.find_sdk():
        pytest.skip(sdk.HOW_TO_GET)
    yield tmp_path_factory.mktemp("scripts")
    compiling.SHARED.close()


@pytest.fixture(autouse=True)
def dotnet(script_cache, monkeypatch):
    monkeypatch.setenv("SSIS_SCRIPT_CACHE", str(script_cache))
