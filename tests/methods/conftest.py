import pytest


@pytest.fixture(params=["threads", "cluster"])
def where(request):
    """The `client` argument of a fit."""
    return request.param == "cluster" and request.getfixturevalue("client")
