"""Reads kubeconfig files into lightkube's models, with what those lack for a login plugin."""

import os
from base64 import b64encode
from pathlib import Path
from typing import Any

import yaml
from lightkube import ConfigError, KubeConfig, SingleConfig
from lightkube.config.models import UserExec

from capz_bastion.api.raw import Json
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

_EXEC_EXTENSION = "client.authentication.k8s.io/exec"
_TOLD_TO_PLUGIN = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
    "disable-compression",
)


class Plugin(UserExec):
    """A user's `exec`. `cluster` is set only with `provideClusterInfo`."""

    interactive_mode: str | None = None
    cluster: dict[str, Any] | None = None


def load_config(kubeconfig: Path | None = None, context: str | None = None) -> SingleConfig:
    """Find the cluster as kubectl does: the flag, KUBECONFIG, then the Pod or the home folder."""
    listed = [Path(path) for path in os.environ.get("KUBECONFIG", "").split(os.pathsep) if path]
    paths = [kubeconfig] if kubeconfig else [path for path in listed if path.exists()] or listed
    try:
        if not paths and (pod := _of_pod()):
            config = pod.get(context)
        else:
            config = _of_files(paths or [Path("~/.kube/config")], context)
    except yaml.YAMLError:
        # A YAML error quotes the line, which may hold a token.
        raise unusable("the kubeconfig can't be used: it is not valid YAML") from None
    except (ConfigError, OSError, KeyError, TypeError, AttributeError, ValueError) as error:
        raise unusable(f"the kubeconfig can't be used: {error}") from None
    if config is None or config.user is None:
        raise unusable("the kubeconfig's context names no user")
    return config


def unusable(cause: str) -> BastionError:
    fix = "point --kubeconfig or KUBECONFIG at the management cluster, and check --context"
    return BastionError(Reason.NO_KUBECONFIG, cause, fix)


def _of_pod() -> KubeConfig | None:
    """Outside a Pod, lightkube takes the home folder's file, which we read ourselves."""
    try:
        found = KubeConfig.from_env()
    except ConfigError:
        return None
    return None if found.fname else found


def _of_files(paths: list[Path], context: str | None) -> SingleConfig | None:
    """The first file to define a name wins, as in kubectl."""
    files = [_read(path) for path in paths]
    merged: Json = {
        section: [entry for file in reversed(files) for entry in file.get(section) or ()]
        for section in ("clusters", "contexts", "users")
    }
    merged["current-context"] = next(filter(None, (f.get("current-context") for f in files)), None)
    config = KubeConfig.from_dict(merged, paths[0].expanduser()).get(context)
    if config and config.user and (plain := config.user.exec):
        given = _entry(merged, "user", config.context.user)["exec"]
        cluster = _entry(merged, "cluster", config.context.cluster)
        config.user.exec = Plugin(
            *(plain.apiVersion, plain.command, plain.env, plain.args, plain.installHint),
            interactive_mode=given.get("interactiveMode"),
            cluster=_cluster_info(cluster) if given.get("provideClusterInfo") else None,
        )
    return config


def _read(path: Path) -> Json:
    """A relative path in a file starts at that file's folder, so resolve it before merging."""
    if not (file := path.expanduser().absolute()).is_file():
        raise ConfigError(f"Configuration file {path} not found")
    document: Json = yaml.safe_load(file.read_bytes()) or {}

    def resolve(holder: Json, *fields: str) -> None:
        holder.update(
            {name: str(file.parent / holder[name]) for name in fields if holder.get(name)}
        )

    for entry in document.get("clusters") or ():
        resolve(entry["cluster"], "certificate-authority")
    for entry in document.get("users") or ():
        resolve(user := entry["user"], "client-certificate", "client-key", "tokenFile")
        # A bare name is looked up on the PATH.
        if os.sep in (user.get("exec") or {}).get("command", ""):
            resolve(user["exec"], "command")
    return document


def _entry(merged: Json, kind: str, name: str | None) -> Json:
    found: Json = {entry["name"]: entry[kind] for entry in merged[f"{kind}s"]}[name]
    return found


def _cluster_info(cluster: Json) -> Json:
    info = {name: cluster[name] for name in _TOLD_TO_PLUGIN if cluster.get(name)}
    if ca_file := cluster.get("certificate-authority"):
        info["certificate-authority-data"] = b64encode(Path(ca_file).read_bytes()).decode()
    extensions = {entry["name"]: entry["extension"] for entry in cluster.get("extensions") or ()}
    return info | {"config": extensions.get(_EXEC_EXTENSION)}
