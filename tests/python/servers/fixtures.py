"""The servers as pytest fixtures. Each starts at its first use and lasts for the session."""

import json
import os
import shutil
from contextlib import ExitStack
from functools import partial

import pytest

from . import services
from .mock import Mock
from .proxy import FaultProxy
from .services import NotInstalled, Place
from .stand_ins import Hub

CLOUD_VARIABLES = ("AWS_", "S3_", "AZURE_", "IDENTITY_", "GCS_", "GCE_", "GOOGLE_", "HF_TOKEN")
CLOUD_VARIABLES += ("MSI_", "IMDS_", "DEFAULT_IDENTITY_")


def pytest_configure():
    """Keeps the developer's own credentials, and every metadata service, out of the tests."""
    for name in list(os.environ):
        if name.startswith(CLOUD_VARIABLES) or name == "STORAGE_EMULATOR_HOST":
            del os.environ[name]
    os.environ.update(
        MDSIO_NO_METADATA="true",
        AWS_EC2_METADATA_DISABLED="true",
        NO_GCE_CHECK="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        BOTO_CONFIG=os.devnull,
        CLOUDSDK_CONFIG=os.devnull,
        AZURE_CONFIG_DIR=os.devnull,
        HF_TOKEN_PATH=os.devnull,
        no_proxy="127.0.0.1,localhost",
    )


def _server_fixture(start):
    @pytest.fixture(scope="session", name=start.__name__)
    def fixture(tmp_path_factory):
        folder = tmp_path_factory.mktemp(start.__name__)
        try:
            with start(folder) as service:
                yield service
        except NotInstalled as error:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))
        shutil.rmtree(folder)

    return fixture


minio = _server_fixture(services.minio)
azurite = _server_fixture(services.azurite)
fake_gcs = _server_fixture(services.fake_gcs)
nginx = _server_fixture(services.nginx)


@pytest.fixture
def s3(minio):
    return minio.place()


@pytest.fixture
def azure(azurite):
    return azurite.place()


@pytest.fixture
def gcs(fake_gcs):
    return fake_gcs.place()


@pytest.fixture
def http(nginx):
    """Read-only: write the dataset into its `folder`."""
    return nginx.place()


@pytest.fixture(params=["s3", "azure", "gcs"])
def bucket(request):
    """A fresh Place on each remote store that can be written."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["local", "s3", "azure", "gcs"])
def place(request, tmp_path):
    """A fresh Place on each store that can be written."""
    if request.param == "local":
        return Place("local", str(tmp_path / "place"), folder=tmp_path / "place")
    return request.getfixturevalue(request.param)


@pytest.fixture
def proxied():
    """`place, proxy = proxied(s3, delay=0.02)` puts a FaultProxy in front of a Place."""
    with ExitStack() as stack:

        def start(place, **settings):
            proxy = stack.enter_context(FaultProxy(place.endpoint, **settings))
            return place.through(proxy), proxy

        yield start


@pytest.fixture
def set_env(monkeypatch):
    """`set_env(place.env)` sets variables until the test ends."""

    def apply(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return apply


@pytest.fixture
def file(tmp_path):
    """`file(name, content)` writes text or JSON into the test's folder, and gives the path."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return path

    return write


@pytest.fixture
def certificate(tmp_path):
    """`certificate(address)` makes a PEM file with a key and a self-signed certificate."""
    return partial(services.make_certificate, tmp_path)


@pytest.fixture
def mock():
    """`mock(respond)` starts a Mock."""
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(Mock(*arguments))


@pytest.fixture
def hub(mock, tmp_path):
    """A Hub, with the Mock of its API as `server` and its repository as `place`."""
    folder = tmp_path / "hub"
    folder.mkdir()
    hub = Hub(folder)
    hub.server, hub.storage_url = mock(hub.api), mock(hub.storage).url
    options = {"endpoint_url": hub.server.url, "token": Hub.TOKEN}
    env = {"HF_ENDPOINT": hub.server.url, "HF_TOKEN": Hub.TOKEN}
    hub.place = Place("hf", "hf://datasets/org/name", options, env, hub.server.url, folder)
    return hub
