import pytest
from click.testing import CliRunner

from fastmf._system import limits
from fastmf._system.threads import thread_count
from fastmf.cli import main


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Lays out control-group files as a container with 64 CPUs would show them."""

    def lay_out(own, files):
        mounts = f"""\
20 1 8:1 / / rw - ext4 /dev/sda1 rw
30 20 0:26 / {tmp_path} rw shared:4 - cgroup2 cgroup2 rw
31 20 0:27 /docker/abc {tmp_path}/cpu,cpuacct rw - cgroup cgroup rw,cpuacct,cpu
32 20 0:28 / {tmp_path}/cpu rw - cgroup cgroup rw,cpu
"""
        for name, text in {"own": own, "mounts": mounts, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(limits, "MOUNTS", tmp_path / "mounts")
    monkeypatch.setattr(limits, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    for name in ("_cpu_quota", "usable_memory"):
        monkeypatch.setattr(limits, name, getattr(limits, name).__wrapped__)
    return lay_out


@pytest.mark.parametrize(
    ("own", "files", "cpus"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/pod/job", {"pod/cpu.max": "300000 100000", "pod/job/cpu.max": "max 100000"}, 3),
        (
            "3:cpu,cpuacct:/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "400000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            4,
        ),
        (
            "3:cpuacct,cpu:/docker/abc/job",
            {"cpu,cpuacct/job/cpu.cfs_quota_us": "200000", "cpu,cpuacct/job/cpu.cfs_period_us": "100000"},
            2,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_threads_follow_a_cpu_quota(container, own, files, cpus):
    container(own, files)
    assert thread_count(None) == cpus
    assert f"threads: {cpus}\n" in CliRunner().invoke(main, ["info"]).stdout


def test_threads_follow_omp_num_threads_unless_given(container, monkeypatch):
    container("0::/", {})
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert (thread_count(None), thread_count(8)) == (3, 8)


def test_a_job_over_the_memory_limit_is_refused(container):
    container("0::/", {"memory.max": "500000000"})
    with pytest.raises(ValueError, match=r"this needs 0\.6 GB.*may use 0\.5 GB"):
        limits.require_memory(6e8, "this")
