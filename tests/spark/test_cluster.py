"""A standalone master and two workers, each in a network namespace that the test makes and removes.

The namespaces have a private network among themselves, and no route to any other.
"""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.spark.helpers import SETTINGS, require_spark

ENVIRONMENT = os.environ.get("FASTMF_TEST_ENVIRONMENT")  # a folder `env`, packed into `env.tar.gz` beside it
QUICK_JVM = "-XX:TieredStopAtLevel=1"


def ip(*words):
    return subprocess.run(["ip", *words], check=True, capture_output=True, text=True).stdout


@dataclass
class Host:
    name: str
    address: str
    folder: Path

    def start(self, label, command, **variables):
        from pyspark.find_spark_home import _find_spark_home

        home = _find_spark_home()
        variables |= {
            "SPARK_HOME": home,
            "SPARK_LOCAL_IP": self.address,
            "SPARK_LOCAL_HOSTNAME": self.address,
        }
        variables |= {"SPARK_LOCAL_DIRS": str(self.folder), "SPARK_DAEMON_JAVA_OPTS": QUICK_JVM}
        inherited = {name: os.environ[name] for name in ("PATH", "HOME", "JAVA_HOME") if name in os.environ}
        with open(self.folder / f"{label}.log", "w") as log:
            return subprocess.Popen(
                ["ip", "netns", "exec", self.name, f"{home}/bin/{command[0]}", *command[1:]],
                env=inherited | variables,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def remove(self):
        """Every process in the namespace was started by this test."""
        while pids := ip("netns", "pids", self.name).split():
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
        ip("netns", "delete", self.name)
        shutil.rmtree(self.folder, ignore_errors=True)


@pytest.fixture
def hosts(tmp_path):
    """The first has the bridge that joins them."""
    require_spark()
    if ENVIRONMENT is None:
        pytest.skip("needs a packed environment: `.ci/run cluster` makes one")
    if sys.platform != "linux" or os.geteuid() != 0 or not shutil.which("ip"):
        pytest.skip("needs root and iproute2 on Linux, to make network namespaces")
    names = [f"fastmf-{secrets.token_hex(4)}" for _ in range(3)]
    hosts = [Host(name, f"10.77.0.{number}", tmp_path / name) for number, name in enumerate(names, 1)]
    with ExitStack() as cleanup:
        try:
            for host in hosts:
                ip("netns", "add", host.name)
                cleanup.callback(host.remove)
                host.folder.mkdir()
            ip("-n", names[0], "link", "add", "eth0", "type", "bridge")
            for number, name in enumerate(names[1:]):
                peer = ("peer", "name", "eth0", "netns", name)
                ip("-n", names[0], "link", "add", f"port{number}", "type", "veth", *peer)
                ip("-n", names[0], "link", "set", f"port{number}", "master", "eth0", "up")
        except subprocess.CalledProcessError as error:
            pytest.skip(f"cannot make network namespaces: {error.stderr}")
        for host in hosts:
            ip("-n", host.name, "address", "add", f"{host.address}/24", "dev", "eth0")
            ip("-n", host.name, "link", "set", "eth0", "up")
            ip("-n", host.name, "link", "set", "lo", "up")
        yield hosts


def wait_for(text, log, process):
    deadline = time.monotonic() + 300
    while text not in log.read_text():
        assert process.poll() is None, log.read_text()
        assert time.monotonic() < deadline, log.read_text()
        time.sleep(0.2)


def test_a_fit_in_a_shipped_environment_survives_the_loss_of_a_worker(hosts, tmp_path):
    head, *workers = hosts
    url = f"spark://{head.address}:7077"
    master = head.start(
        "master", ["spark-class", "org.apache.spark.deploy.master.Master", "--host", head.address]
    )
    wait_for("ALIVE", head.folder / "master.log", master)
    for worker in workers:
        options = ["--cores", "1", "--memory", "1g", "--work-dir", str(worker.folder)]
        worker.start("worker", ["spark-class", "org.apache.spark.deploy.worker.Worker", *options, url])

    settings = SETTINGS | {
        "spark.cores.max": "2",
        "spark.locality.wait": "3s",  # A block's tasks run where it is.
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
        "spark.shuffle.io.maxRetries": "0",
    }
    command = ["spark-submit", "--master", url, "--archives", f"{ENVIRONMENT}.tar.gz#environment"]
    command += [f"--conf={name}={value}" for name, value in settings.items()]
    job = head.start(
        "job",
        [*command, str(Path(__file__).with_name("cluster_job.py")), str(tmp_path)],
        PYSPARK_DRIVER_PYTHON=f"{ENVIRONMENT}/bin/python",
        PYSPARK_PYTHON="./environment/bin/python",
    )
    with suppress(subprocess.TimeoutExpired):
        job.wait(900)
    log = (head.folder / "job.log").read_text()
    assert job.returncode == 0, log
    before, *after = log.partition("the block was on")[2].splitlines()[0].split()
    assert set(after) == {worker.name for worker in workers} - {before}
