import pytest


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def each_database(request, make_database):
    """The targets of translation. SQL Server needs none."""
    return make_database(request.param)
