"""The wheels and the archive in dist/, on a host that has none of our libraries.

`./run test-wheel` builds them and runs this. The host is Debian's minimal root file system.
"""

import os
import platform
import re
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import mdsio
from helpers import ROOT, assert_ran_main_job, run
from servers import services

pytestmark = pytest.mark.timeout(900)

PYTHONS = os.environ["MDSIO_WHEEL_PYTHONS"].split()
TOOLS = Path(os.environ["MDSIO_TOOLS"])
TOOLCHAIN = TOOLS / "conda-env"
TAG = f"manylinux_2_28_{platform.machine()}"
COMMANDS = f"mds-{mdsio.__version__}-linux-{platform.machine()}"
ARCHIVE = ROOT / f"dist/{COMMANDS}.tar.gz"
#: Debian's own programs need these, but ours must not.
TAKEN_AWAY = ["zstd", "lz4", "lzma", "bz2", "xxhash"]
DEBIAN_CERTIFICATES = "etc/ssl/certs/ca-certificates.crt"
ROCKY_CERTIFICATES = "etc/pki/tls/certs/ca-bundle.crt"


def wheel_for(python):
    [wheel] = ROOT.glob(f"dist/mdsio-{mdsio.__version__}-cp{python.replace('.', '')}-*.whl")
    return wheel


class Host:
    def __init__(self, root):
        self.root = root

    def run(self, *command, env=None, **options):
        """Runs a program there, in a new folder, with none of this process's variables."""
        shutil.rmtree(self.root / "work", ignore_errors=True)
        (self.root / "work").mkdir()
        enter = [shutil.which("unshare"), "--mount-proc", f"--root={self.root}", "--wd=/work"]
        base = {"PATH": "/usr/bin:/bin", "HOME": "/work", "MDSIO_NO_METADATA": "true"}
        return run(enter, *command, env=base | (env or {}), **options)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    root = tmp_path_factory.mktemp("debian")
    debootstrap = shutil.which("debootstrap", path=os.defpath + ":/usr/sbin")
    run([debootstrap, "--variant=minbase", "bookworm", root], timeout=600)
    assert list(root.glob("usr/lib/*/libcurl*")) == list(root.glob("usr/lib/*/libssl*")) == []
    for name in TAKEN_AWAY:
        for library in root.glob(f"usr/lib/*/lib{name}.so*"):
            library.unlink()
    shutil.copytree(ROOT / "tests/consumer", root / "jobs")
    shutil.copytree(TOOLCHAIN / f"{platform.machine()}-conda-linux-gnu/sysroot/lib64", root / "old")
    for name in ("libstdc++.so.6", "libgcc_s.so.1"):  # Debian's need its own glibc.
        shutil.copy(TOOLCHAIN / "lib" / name, root / "old")
    run(["tar", "-xf", ARCHIVE, "-C", root / "opt"])
    yield Host(root)
    shutil.rmtree(root)


@pytest.fixture(scope="module", params=PYTHONS)
def programs(host, request):
    """The bin folder of a new environment on the host, where pip has installed the wheel."""
    version = request.param
    shutil.copytree(TOOLS / f"python-{version}", host.root / "opt/python", symlinks=True)
    wheels = host.root / "opt/wheels"
    numpy = "numpy==1.23.0" if version == "3.10" else "numpy"  # The oldest that we support.
    run([TOOLS / f"python-{version}/bin/python", "-m", "pip", "download", "-d", wheels, numpy])
    shutil.copy(wheel_for(version), wheels)
    host.run("/opt/python/bin/python", "-m", "venv", "/opt/env")
    host.run("/opt/env/bin/pip", "install", "--no-index", "--find-links", "/opt/wheels", "mdsio")
    yield Path("/opt/env/bin")
    for name in ("python", "wheels", "env"):
        shutil.rmtree(host.root / "opt" / name)


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    return services.make_certificate(tmp_path_factory.mktemp("key"), "127.0.0.1")


@pytest.fixture(scope="module")
def secure_minio(pem, tmp_path_factory):
    with services.minio(tmp_path_factory.mktemp("minio"), pem) as service:
        assert service.endpoint.startswith("https://")
        yield service


@pytest.fixture
def trust(host, pem):
    """`trust(path)` puts the server's certificate there on the host, until the test ends."""

    def put(path):
        (host.root / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(pem, host.root / path)

    yield put
    for path in (DEBIAN_CERTIFICATES, ROCKY_CERTIFICATES):
        (host.root / path).unlink(missing_ok=True)


def old_glibc(host):
    """The start of a command that runs with glibc 2.28, as in Rocky Linux 8."""
    assert (host.root / "old/libc-2.28.so").exists()
    return ["/old/ld-2.28.so", "--library-path", "/old"]


def test_the_main_job(host, programs):
    assert_ran_main_job(host.run(programs / "python", "/jobs/main_job.py"))
    assert mdsio.__version__ in host.run(programs / "mds", "--version").stdout


def test_the_modules_find_every_library_without_the_help_of_python(host, programs):
    modules = list(host.root.glob("opt/env/lib/*/site-packages/mdsio/*.so"))
    assert modules
    for module in modules:
        found = host.run("ldd", "/" / module.relative_to(host.root)).stdout
        assert "mdsio.libs/libcurl" in found
        assert "not found" not in found


@pytest.mark.parametrize("certificates", [DEBIAN_CERTIFICATES, ROCKY_CERTIFICATES])
def test_https_with_the_certificates_of_the_host(host, programs, secure_minio, trust, certificates):
    place = secure_minio.place()
    job = [programs / "python", "/jobs/remote_job.py", place.url]
    assert "install ca-certificates" in host.run(*job, env=place.env, status=1).stderr
    trust(certificates)
    assert_ran_main_job(host.run(*job, env=place.env))
    last = host.run(programs / "mds", "cat", place.url, "--index", "299", env=place.env)
    assert last.stdout == '{"id": 299}\n'


def test_https_with_a_folder_of_certificates(host, programs, secure_minio, pem, tmp_path):
    services.hashed_folder(pem, host.root / "srv" / tmp_path.name)
    place = secure_minio.place()
    env = place.env | {"SSL_CERT_DIR": f"/srv/{tmp_path.name}"}
    assert_ran_main_job(host.run(programs / "python", "/jobs/remote_job.py", place.url, env=env))


def test_a_wheel_with_the_oldest_glibc(host, programs, secure_minio, trust):
    trust(ROCKY_CERTIFICATES)
    place = secure_minio.place()
    job = [programs / "python", "/jobs/remote_job.py", place.url]
    assert_ran_main_job(host.run(*old_glibc(host), *job, env=place.env))


@pytest.mark.parametrize("is_old", [False, True], ids=["this glibc", "the oldest glibc"])
def test_the_commands_without_python(host, secure_minio, trust, is_old):
    place = secure_minio.place()
    start = old_glibc(host) if is_old else []

    def command(name, *args, **options):
        return host.run(*start, f"/opt/{COMMANDS}/bin/{name}", *args, env=place.env, **options)

    assert "install ca-certificates" in command("mds", "info", place.url, status=1).stderr
    trust(DEBIAN_CERTIFICATES)
    for i, part in enumerate("aab"):
        command("mds", "append", (place / part).url, "-", input=f'{{"id": {i}}}\n')
    command("mds-merge-index", place.url)
    found = command("mds", "cat", place.url, "--where", "id > 0").stdout
    assert found == '{"id": 1}\n{"id": 2}\n'


@pytest.mark.parametrize("python", PYTHONS)
def test_auditwheel_confirms_the_tag(python):
    assert wheel_for(python).stem.endswith(TAG)
    shown = " ".join(run([TOOLCHAIN / "bin/auditwheel", "show", wheel_for(python)]).stdout.split())
    [minor] = re.findall(r'consistent with the following platform tag: "manylinux_2_(\d+)_', shown)
    assert int(minor) <= 28


def files_in(package):
    if package.suffix == ".whl":
        with zipfile.ZipFile(package) as wheel:
            return {name: wheel.read(name) for name in wheel.namelist()}
    with tarfile.open(package) as archive:
        return {file.name: archive.extractfile(file).read() for file in archive if file.isfile()}


@pytest.mark.parametrize("python", [*PYTHONS, None])
def test_licences_and_no_path_of_the_machine_that_built_it(python):
    files = files_in(wheel_for(python) if python else ARCHIVE)
    for package in ("libcurl", "openssl", "zstd", "libarchive", "simdjson", "nlohmann_json"):
        assert any(re.search(f"licenses/(bundled/)?{package}/.", name) for name in files), package
    [notice] = [files[name] for name in files if re.search("licenses/(bundled/)?README$", name)]
    assert not re.search(rb": A?GPL(?!.*exception)", notice)
    paths = [bytes(TOOLS), bytes(ROOT) + b"/"]
    assert [name for name in files if any(path in files[name] for path in paths)] == []


#: Other copies of our libraries, where the loader looks first. Each function of theirs aborts.
RIVAL = "#include <stdlib.h>\n" + "".join(
    f"void {name}(void) {{ abort(); }}\n"
    for name in ("curl_easy_init", "ZSTD_createCCtx", "ZSTD_createDCtx", "SSL_new", "EVP_sha256")
)
NEIGHBOURS = """
import ctypes, importlib, runpy, sys
*modules, rival, job, url = sys.argv[1:]
if rival:
    ctypes.CDLL(rival, ctypes.RTLD_GLOBAL)
for name in modules:
    importlib.import_module(name)
assert "/installed/" in sys.modules["mdsio"].__file__
sys.argv = [job, url]
runpy.run_path(job)

if not rival:
    import mdsio, pyarrow, pyarrow.parquet, torch
    pyarrow.parquet.write_table(pyarrow.table({"id": [1, 2]}), "a.parquet", compression="zstd")
    mdsio.ingest("local", "a.parquet")
    data = mdsio.StreamingDataset(local="local", batch_size=2)
    [batch] = mdsio.StreamingDataLoader(data, batch_size=2, num_workers=1)
    assert torch.equal(batch["id"], torch.tensor([1, 2]))
"""


@pytest.fixture(scope="module")
def beside_torch(pem, secure_minio, tmp_path_factory):
    """Runs NEIGHBOURS in the tests' own environment, with the wheel in place of the checkout."""
    folder = tmp_path_factory.mktemp("beside") / "installed"
    wheel = wheel_for("{}.{}".format(*sys.version_info))
    run([sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, wheel])

    def start(modules, rival, cwd):
        place = secure_minio.place()
        env = os.environ | place.env | {"PYTHONPATH": str(folder), "AWS_CA_BUNDLE": str(pem)}
        job = [ROOT / "tests/consumer/remote_job.py", place.url]
        return run([sys.executable, "-c", NEIGHBOURS], *modules, rival, *job, env=env, cwd=cwd)

    return start


@pytest.mark.parametrize("order", ["mdsio torch pyarrow.fs", "torch pyarrow.fs mdsio"])
def test_beside_torch_and_pyarrow(beside_torch, order, tmp_path):
    assert_ran_main_job(beside_torch(order.split(), "", tmp_path))


def test_other_copies_of_its_libraries_are_not_called(beside_torch, tmp_path):
    run(["gcc", "-shared", "-fPIC", "-o", tmp_path / "rival.so", "-xc", "-"], input=RIVAL)
    assert_ran_main_job(beside_torch(["mdsio"], tmp_path / "rival.so", tmp_path))
