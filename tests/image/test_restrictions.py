"""The kernel holds the container to what the Deployment asks for."""

import signal
from pathlib import Path

from tests.image.cgroup import cgroup_of, limit_of
from tests.image.runtime_spec import memory_of, security_of


def test_the_controller_is_pid_1_without_any_privilege(start_pod, image):
    pod = start_pod().started()
    proc, security = Path(f"/proc/{pod.pid}"), security_of(pod.manifest)
    lines = (line.split(":", 1) for line in (proc / "status").read_text().splitlines())
    status = {name: value.split() for name, value in lines}

    assert "capz-bastion\0run\0--leader-elect" in (proc / "cmdline").read_text()
    assert status["NSpid"][-1] == "1"
    (uid,), (gid,) = set(status["Uid"]), set(status["Gid"])
    assert (int(uid), int(gid)) == (security["runAsUser"], security["runAsGroup"])
    assert image.config["User"] == f"{uid}:{gid}"
    assert "0" not in (uid, gid, *status["Groups"])
    for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb"):
        assert int(status[f"Cap{kind}"][0], 16) == 0, kind
    assert status["NoNewPrivs"] == ["1"]
    assert status["Seccomp"] == ["2"]

    mounts = (line.split() for line in (proc / "mounts").read_text().splitlines())
    writable = {path for _, path, _, options, *_ in mounts if "rw" in options.split(",")}
    assert {path for path in writable if not path.startswith(("/dev", "/proc"))} == {"/tmp"}
    assert cgroup_of(pod.pid) == pod.cgroup.path
    assert limit_of(pod.pid) == memory_of(pod.manifest)
    # Some kernels put an idle tunnel device into every namespace, so look at addresses.
    routes = (proc / "net/fib_trie").read_text().split()
    assert {word.split(".")[0] for word in routes if word.count(".") == 3} == {"127"}


def test_a_folder_that_is_open_to_everyone_is_still_read_only(run_in_pod):
    assert run_in_pod("touch", "/tmp/file") == (0, "")
    status, output = run_in_pod("touch", "/var/tmp/file")
    assert status == 1
    assert "Read-only file system" in output


def test_a_process_that_outgrows_the_memory_limit_is_killed(start_pod):
    fits = start_pod(command=["python3", "-c", "b'x' * 2**20"], args=[])
    assert (fits.wait(), fits.cgroup.kills) == (0, 0)
    limit = memory_of(fits.manifest)
    greedy = start_pod(command=["python3", "-c", f"b'x' * {limit}"], args=[])
    assert (greedy.wait(), greedy.cgroup.kills) == (128 + signal.SIGKILL, 1)
