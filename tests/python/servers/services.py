"""Starts the servers that scripts/servers.sh installs, each on a free loopback port."""

import base64
import json
import os
import shutil
import socket
import ssl
import subprocess
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from .proxy import FaultProxy

BUCKET = "datasets"
S3_KEY_ID = "mdsio-test"
S3_SECRET = "minio-secret-for-tests"
AZURE_ACCOUNT = "mdsiotest"
AZURE_KEY = base64.b64encode(b"azurite-secret-for-tests").decode()

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class NotInstalled(Exception):
    pass


@dataclass(frozen=True)
class Place:
    """Where a dataset can go. Either `options` or `env` is enough to reach it."""

    kind: str
    url: str
    options: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    endpoint: str = ""
    folder: Path | None = None  # The files behind `url`, where they are plain files.

    def __truediv__(self, name: str) -> "Place":
        return replace(self, url=f"{self.url}/{name}", folder=self.folder and self.folder / name)

    def through(self, proxy: FaultProxy) -> "Place":
        def swap(text: str) -> str:
            return text.replace(self.endpoint, proxy.url)

        return replace(
            self,
            url=swap(self.url),
            options={name: swap(value) for name, value in self.options.items()},
            env={name: swap(value) for name, value in self.env.items()},
            endpoint=proxy.url,
        )


@dataclass(frozen=True)
class Service:
    root: Place

    @property
    def endpoint(self) -> str:
        return self.root.endpoint

    def place(self) -> Place:
        """An empty folder that nobody else uses."""
        return self.root / uuid.uuid4().hex[:12]


def _program(path: str) -> str:
    cache = os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")
    program = Path(os.environ.get("MDSIO_TOOLS", Path(cache, "mdsio-tools")), "servers", path)
    if not program.exists():
        raise NotInstalled(f"{program.name} is not installed; ./run build installs it")
    return str(program)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def make_certificate(
    folder: Path, address: str, key: str = "ec -pkeyopt ec_paramgen_curve:P-256"
) -> Path:
    """A PEM file with a new key, and a certificate that it has signed itself."""
    command = f"openssl req -x509 -newkey {key} -nodes -subj /CN=t -keyout -"
    words = [*command.split(), "-addext", f"subjectAltName=IP:{address}"]
    path = folder / f"{address}.pem"
    path.write_bytes(subprocess.run(words, capture_output=True, check=True).stdout)
    return path


def hashed_folder(certificate: Path, folder: Path) -> Path:
    """A new folder in which OpenSSL finds that certificate."""
    folder.mkdir()
    shutil.copy(certificate, folder)
    subprocess.run(["openssl", "rehash", folder], check=True)
    return folder


def _answers(url: str, certificate: Path | None) -> bool:
    opener = _direct
    if certificate:
        trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=certificate))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), trust)
    try:
        opener.open(url, timeout=5).close()
    except urllib.error.HTTPError as error:
        return error.code < 500
    except OSError:
        return False
    return True


@contextmanager
def _serve(
    command: Callable[[int], list[str]],
    folder: Path,
    health: str = "/",
    certificate: Path | None = None,
    **env: str,
) -> Iterator[str]:
    """Runs `command(port)` and gives its address. Tries again if the port was taken meanwhile."""
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "server.log"
    for _ in range(3):
        port = free_port()
        endpoint = f"{'https' if certificate else 'http'}://127.0.0.1:{port}"
        with log.open("wb") as output:
            # setpriv ends the server even if this process is killed.
            process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *command(port)],
                env={"PATH": os.environ["PATH"], "HOME": str(folder), **env},
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            deadline = time.monotonic() + 60
            while process.poll() is None and time.monotonic() < deadline:
                if _answers(endpoint + health, certificate):
                    yield endpoint
                    return
                time.sleep(0.03)
        finally:
            process.kill()
            process.wait()
    raise RuntimeError(f"the server did not start:\n{log.read_text()}")


@contextmanager
def minio(folder: Path, certificate: Path | None = None) -> Iterator[Service]:
    """With a file from make_certificate(), it speaks HTTPS."""
    program = _program("minio/bin/minio")
    (folder / "data" / BUCKET).mkdir(parents=True, exist_ok=True)
    if certificate:
        certs = folder / ".minio/certs"
        certs.mkdir(parents=True)
        key, begin, rest = certificate.read_text().partition("-----BEGIN CERTIFICATE")
        (certs / "private.key").write_text(key)
        (certs / "public.crt").write_text(begin + rest)
    with _serve(
        lambda port: [program, "server", "data", "--quiet", "--address", f"127.0.0.1:{port}"],
        folder,
        "/minio/health/cluster",
        certificate,
        MINIO_UPDATE="off",
        MINIO_BROWSER="off",
        MINIO_ROOT_USER=S3_KEY_ID,
        MINIO_ROOT_PASSWORD=S3_SECRET,
        # By default it admits as many requests as it has memory for, and answers 429 to the rest.
        MINIO_API_REQUESTS_MAX="1000",
    ) as endpoint:
        options = {
            "endpoint_url": endpoint,
            "access_key_id": S3_KEY_ID,
            "secret_access_key": S3_SECRET,
        }
        env = {
            "S3_ENDPOINT_URL": endpoint,
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": S3_KEY_ID,
            "AWS_SECRET_ACCESS_KEY": S3_SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
        }
        yield Service(Place("s3", f"s3://{BUCKET}", options, env, endpoint))


@contextmanager
def azurite(folder: Path) -> Iterator[Service]:
    program = _program("azurite/node_modules/.bin/azurite-blob")
    flags = ["--inMemoryPersistence", "--silent", "--disableTelemetry", "--skipApiVersionCheck"]
    with _serve(
        lambda port: [program, "--blobHost", "127.0.0.1", "--blobPort", str(port), *flags],
        folder,
        AZURITE_ACCOUNTS=f"{AZURE_ACCOUNT}:{AZURE_KEY}",
    ) as endpoint:
        from azure.storage.blob import BlobServiceClient

        connection = (
            f"DefaultEndpointsProtocol=http;AccountName={AZURE_ACCOUNT};AccountKey={AZURE_KEY};"
            f"BlobEndpoint={endpoint}/{AZURE_ACCOUNT};"
        )
        with BlobServiceClient.from_connection_string(connection) as client:
            client.create_container(BUCKET)
        options = {"connection_string": connection}
        env = {"AZURE_STORAGE_CONNECTION_STRING": connection}
        yield Service(Place("azure", f"azure://{BUCKET}", options, env, endpoint))


@contextmanager
def fake_gcs(folder: Path) -> Iterator[Service]:
    program = _program("fake-gcs/fake-gcs-server")
    flags = ["-scheme", "http", "-backend", "memory", "-log-level", "error"]
    with _serve(
        lambda port: [program, "-host", "127.0.0.1", "-port", str(port), *flags],
        folder,
        "/_internal/healthcheck",
    ) as endpoint:
        _direct.open(f"{endpoint}/storage/v1/b", json.dumps({"name": BUCKET}).encode()).close()
        options = {"endpoint_url": endpoint, "anonymous": "true"}
        env = {"STORAGE_EMULATOR_HOST": endpoint}
        yield Service(Place("gcs", f"gs://{BUCKET}", options, env, endpoint))


@contextmanager
def nginx(folder: Path) -> Iterator[Service]:
    """Serves, with ranges, whatever is put into a place's `folder`."""
    program = _program("nginx")
    files = folder / "files"
    files.mkdir(parents=True, exist_ok=True)

    def command(port: int) -> list[str]:
        kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        (folder / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; events {}\n"
            f"http {{ access_log off; {' '.join(f'{kind}_temp_path temp;' for kind in kinds)}\n"
            f"server {{ listen 127.0.0.1:{port}; root files; }} }}\n"
        )
        return [program, "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"]

    with _serve(command, folder) as endpoint:
        yield Service(Place("http", endpoint, endpoint=endpoint, folder=files))
