"""A local Ray and a local Spark that listen on 127.0.0.1 and contact no other address."""

import ipaddress
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock

#: Ray reads some of these at import.
RAY_ENVIRONMENT = {
    # Takes the loopback address, rather than finding its own by a route to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
}


@contextmanager
def local_ray() -> Iterator[None]:
    with mock.patch.dict(os.environ, RAY_ENVIRONMENT):
        import ray
        from ray._private import node, ray_constants

        # Even without a dashboard and with usage reporting off, the API server asks three clouds'
        # metadata services where it runs. Ray Data does not need that server.
        with (
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            mock.patch.object(node.Node, "start_api_server"),
            tempfile.TemporaryDirectory() as folder,  # Short, for the paths of sockets.
        ):
            ray.init(
                address="local",
                num_cpus=2,
                num_gpus=0,
                resources={"TPU": 0},  # Or Ray may ask Google's metadata service about them.
                object_store_memory=200 << 20,
                include_dashboard=False,
                log_to_driver=False,
                _node_ip_address="127.0.0.1",
                _temp_dir=folder,
            )
            try:
                yield
            finally:
                ray.shutdown()


@contextmanager
def local_spark(folder: Path, memory: str = "1g") -> Iterator[Any]:
    """Two cores, and two attempts at each task."""
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    environment = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
    }
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": memory,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.local.dir": str(folder),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "UTC",
    }
    with mock.patch.dict(os.environ, environment):
        session = SparkSession.builder.master("local[2,2]").config(map=settings).getOrCreate()
    gateway = SparkContext._gateway
    try:
        session.sparkContext.setLogLevel("OFF")
        yield session
    finally:
        session.stop()
        gateway.shutdown()
        gateway.proc.stdin.close()  # Which ends the JVM.
        gateway.proc.wait(60)
        SparkContext._gateway = SparkContext._jvm = None


def _descendants(pid: int) -> list[int]:
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family


def _address(text: str) -> str:
    digits = text.partition(":")[0]
    words = [bytes.fromhex(digits[i : i + 8])[::-1] for i in range(0, len(digits), 8)]
    address = ipaddress.ip_address(b"".join(words))
    return str(getattr(address, "ipv4_mapped", None) or address)


def sockets() -> dict[str, str]:
    """The local address of each internet socket of this process and all below it."""
    links = set()
    for pid in _descendants(os.getpid()):
        with suppress(OSError):
            for descriptor in list(Path(f"/proc/{pid}/fd").iterdir()):
                with suppress(OSError):
                    links.add(os.readlink(descriptor))
    tables = [Path("/proc/net", name) for name in ("tcp", "tcp6", "udp", "udp6")]
    rows = [line.split() for t in tables if t.exists() for line in t.read_text().splitlines()[1:]]
    return {row[9]: _address(row[1]) for row in rows if f"socket:[{row[9]}]" in links}
