"""`cargo xtask python` runs these tests. They need `BUCKETLOG_BINARY` and `BUCKETLOG_TEST_POSTGRES`."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PATIENCE, TOKEN, Relay, Server

import bucketlog


@pytest.fixture(scope="session", params=["disk", "postgres", "bucket"])
def running_server(request, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp(request.param), request.param)
    yield server
    server.kill()


@pytest.fixture
def server(running_server):
    """Each test that takes this runs on each kind of buffer. It may leave the server killed."""
    if running_server.process.poll() is not None:
        running_server.start()
    return running_server


@pytest.fixture
def store():
    return f"store-{uuid.uuid4().hex}"


@pytest.fixture
def client(server):
    with bucketlog.Client(server.url, TOKEN, retry_for=PATIENCE) as client:
        yield client


@pytest.fixture
def hasty(server):
    """A client that tries only once."""
    with bucketlog.Client(server.url, TOKEN, retry_for=0) as client:
        yield client


@pytest.fixture
def relay(server):
    with Relay(server) as relay:
        yield relay
        relay.shutdown()


@pytest.fixture
def relayed(relay):
    with bucketlog.Client(relay.url, TOKEN, retry_for=PATIENCE) as client:
        yield client


@pytest.fixture
def threads():
    pool = ThreadPoolExecutor(16)
    yield pool
    # After a failure, a thread may be stuck until its client is closed.
    pool.shutdown(wait=False)
