import uuid

import pytest

from dsvm.data.location import Location
from dsvm.kernels.simd import PROCESSOR


@pytest.fixture(scope="session")
def s3_server():
    """A moto server on loopback. Yields the `storage_options` that reach it."""
    moto_server = pytest.importorskip("moto.server")  # the quick core runs without it

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_PROXY", "127.0.0.1")
        server = moto_server.ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
        server.start()
        yield {
            "key": "dummy-access-key",
            "secret": "dummy-secret-key",
            "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "client_kwargs": {"region_name": "eu-west-1"},
        }
        server.stop()


@pytest.fixture
def s3(s3_server):
    """A new, empty bucket, as a `Location`: `s3.url` is its URL and `s3.options` its `storage_options`."""
    bucket = Location(f"s3://test-{uuid.uuid4().hex[:12]}", s3_server)
    bucket.fs.mkdir(bucket.path)
    return bucket


@pytest.fixture(scope="session")
def client():
    """Two worker processes. It is not the default client, so a fit uses it only when told to."""
    from clusters import local_client

    with local_client() as client:
        yield client


@pytest.fixture
def any_grid(monkeypatch):
    """Pack rows into bits and bytes even where the processor has no instructions for them."""
    processor = PROCESSOR._replace(multiplies_bytes=True, counts_bits=True)
    monkeypatch.setattr("dsvm.kernels.preparation.PROCESSOR", processor)
