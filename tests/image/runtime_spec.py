"""Turns a Pod and an image into crun's config.json, as a kubelet and its runtime would.

What the Pod leaves out gets the runtime's permissive default, so that a restriction which is
dropped from the manifest fails a test.
"""

import json
import platform
import re
from pathlib import Path

# The profile that CRI-O uses for RuntimeDefault. It comes with buildah.
SECCOMP_PROFILE = Path("/usr/share/containers/seccomp.json")
_DEFAULT_CAPABILITIES = {"CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID"}
_ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine())
_SYSTEM_MOUNTS = (
    ("/proc", "proc", "nosuid", "noexec", "nodev"),
    ("/dev", "tmpfs", "nosuid", "mode=755", "size=64m"),
    ("/dev/pts", "devpts", "nosuid", "noexec", "newinstance", "ptmxmode=0666"),
    ("/dev/shm", "tmpfs", "nosuid", "noexec", "nodev", "mode=1777", "size=64m"),
    ("/sys", "sysfs", "nosuid", "noexec", "nodev", "ro"),
)


def container_of(pod):
    (container,) = pod["spec"]["containers"]
    return container


def security_of(pod):
    return pod["spec"].get("securityContext", {}) | container_of(pod).get("securityContext", {})


def memory_of(pod):
    """Without a limit, the request: above that, a node under pressure may evict the Pod."""
    resources = container_of(pod)["resources"]
    return bytes_of(resources.get("limits", {}).get("memory") or resources["requests"]["memory"])


def bytes_of(quantity):
    number, unit = re.fullmatch(r"(\d+)(Ki|Mi|Gi|)", quantity).groups()
    return int(number) * 1024 ** ("", "Ki", "Mi", "Gi").index(unit)


def runtime_spec(pod, image, *, volumes, network, service_env):
    """`volumes` is the folder that holds the files of each projected volume."""
    container, security = container_of(pod), security_of(pod)
    process = _process(container, security, image.config, service_env)
    namespaces = [{"type": kind} for kind in ("pid", "mount", "ipc", "uts")]
    linux = {"namespaces": [*namespaces, {"type": "network", "path": network}]}
    if security.get("seccompProfile") == {"type": "RuntimeDefault"}:
        linux["seccomp"] = _seccomp(process["capabilities"]["bounding"])
    mounts = [_mount(path, kind, kind, *options) for path, kind, *options in _SYSTEM_MOUNTS]
    by_name = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    mounts += [_volume(m, by_name[m["name"]], volumes) for m in container["volumeMounts"]]
    return {
        "ociVersion": "1.0.2",
        "hostname": pod["metadata"]["name"],
        "root": {"path": str(image.root), "readonly": bool(security.get("readOnlyRootFilesystem"))},
        "process": process,
        "mounts": mounts,
        "linux": linux,
    }


def _process(container, security, config, service_env):
    if "command" in container:
        arguments = [*container["command"], *container.get("args", ())]
    else:
        arguments = [*config["Entrypoint"], *container.get("args", config["Cmd"])]
    env = dict(entry.split("=", 1) for entry in config["Env"]) | service_env
    env |= {entry["name"]: entry["value"] for entry in container.get("env", ())}
    uid, gid = map(int, config.get("User", "0:0").split(":"))
    changes = security.get("capabilities", {})
    dropped = set(changes.get("drop", ()))
    kept = set() if "ALL" in dropped else _DEFAULT_CAPABILITIES - dropped
    capabilities = sorted(f"CAP_{name}" for name in kept.union(changes.get("add", ())))
    return {
        "args": arguments,
        "env": [f"{name}={value}" for name, value in env.items()],
        "cwd": container.get("workingDir") or config.get("WorkingDir") or "/",
        "user": {"uid": security.get("runAsUser", uid), "gid": security.get("runAsGroup", gid)},
        "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), capabilities),
        "noNewPrivileges": not security.get("allowPrivilegeEscalation", True),
    }


def _mount(path, kind, source, *options):
    return {"destination": path, "type": kind, "source": str(source), "options": options}


def _volume(mount, volume, folder):
    if "projected" in volume:
        return _mount(mount["mountPath"], "bind", folder / volume["name"], "bind", "ro")
    assert volume["emptyDir"]["medium"] == "Memory", f"no support for {volume}"
    size = bytes_of(volume["emptyDir"]["sizeLimit"])
    access = "ro" if mount.get("readOnly") else "rw"
    return _mount(mount["mountPath"], "tmpfs", "tmpfs", access, "mode=777", f"size={size}")


def _seccomp(capabilities):
    """The profile's rules have conditions, which a runtime resolves before it calls crun."""
    profile, facts = json.loads(SECCOMP_PROFILE.read_text()), {_ARCHITECTURE, *capabilities}

    def applies(rule):
        needs, bars = rule.get("includes") or {}, rule.get("excludes") or {}
        return (
            facts.issuperset(needs.get("caps", ()))
            and not facts.isdisjoint(needs.get("arches", facts))
            and facts.isdisjoint([*bars.get("caps", ()), *bars.get("arches", ())])
        )

    rules = [
        {key: rule[key] for key in ("names", "action", "args", "errnoRet") if rule.get(key)}
        for rule in filter(applies, profile["syscalls"])
    ]
    return {key: profile[key] for key in ("defaultAction", "defaultErrnoRet")} | {"syscalls": rules}
