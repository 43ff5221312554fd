"""The Kubernetes objects of an installation, in the order in which they can be applied."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version

import yaml

from capz_bastion.api import crds, policy
from capz_bastion.api.raw import Json
from capz_bastion.install import rbac

NAME = "capz-bastion"
ON_CALL = f"{NAME}-on-call"
APPROVER = f"{NAME}-approver"
AUDITOR = f"{NAME}-auditor"
NAMESPACE = f"{NAME}-system"
VERSION = version(NAME)
# No image is published, and clusterctl refuses a name without a registry.
IMAGE = f"localhost/{NAME}:{VERSION}"

_RBAC = "rbac.authorization.k8s.io"
_RBAC_V1 = f"{_RBAC}/v1"
_LABELS = {"app.kubernetes.io/name": NAME}
_HEALTH_PORT, _METRICS_PORT = 9440, 8080
_USER = 65532
_TOKEN_FOLDER, _TOKEN_NAME = "/var/run/secrets/azure/tokens", "azure-identity-token"


@dataclass(frozen=True)
class Install:
    image: str = IMAGE
    # Where the controller runs.
    namespace: str = NAMESPACE
    # The one namespace that it serves. Nothing in such an install is cluster-scoped.
    watch_namespace: str | None = None
    watch_filter: str | None = None


def all_objects(install: Install, *, with_crds: bool = True) -> list[Json]:
    shared = definitions() if with_crds and not install.watch_namespace else []
    return [*shared, *namespace(install), *permissions(install), deployment(install)]


def definitions() -> list[Json]:
    """What a cluster admin installs once, for all namespaced installs."""
    return [*crds.own_crds(), *admission()]


def admission() -> list[Json]:
    """The policy for grants, and everyone's right to read it.

    A namespaced controller and `doctor` check the policy, and no Role can let them read it.
    """
    version, reader = f"{policy.GROUP}/v1", f"{NAMESPACE}-policy-reader"
    role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": reader}
    everyone = {"apiGroup": _RBAC, "kind": "Group", "name": "system:authenticated"}
    return [
        _object(version, "ValidatingAdmissionPolicy", policy.NAME, None, spec=policy.SPEC),
        _object(
            version, "ValidatingAdmissionPolicyBinding", policy.NAME, None, spec=policy.BINDING_SPEC
        ),
        _role(reader, None, rbac.POLICY_READER),
        _object(_RBAC_V1, "ClusterRoleBinding", reader, None, roleRef=role, subjects=[everyone]),
    ]


def namespace(install: Install) -> list[Json]:
    """Only our default namespace. Listing a user's would delete it when they uninstall."""
    if install.watch_namespace or install.namespace != NAMESPACE:
        return []
    found = _object("v1", "Namespace", NAMESPACE, None)
    found["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = "restricted"
    return [found]


def permissions(install: Install) -> list[Json]:
    """The controller's account and role, and the roles for people, which are bound to nobody."""
    watched, home = install.watch_namespace, install.namespace
    # clusterctl deletes a cluster-wide role or binding only if its name starts with the
    # namespace. The prefix also keeps apart two installs with different watch filters.
    manager = NAME if watched else f"{home}-manager"
    manager_binding = f"{NAME}-{home}" if watched and watched != home else manager
    election = f"{NAME}-leader-election"
    return [
        _object("v1", "ServiceAccount", NAME, home),
        _role(manager, watched, rbac.CONTROLLER),
        _binding(manager_binding, watched, manager, home),
        # The Lease is in the Pods' namespace, whichever they watch.
        _role(election, home, rbac.LEADER_ELECTION),
        _binding(election, home, election, home),
        _role(ON_CALL, watched, rbac.ON_CALL),
        _role(APPROVER, watched, rbac.APPROVER),
        _role(AUDITOR, watched, rbac.AUDITOR),
    ]


def _role(name: str, namespace: str | None, granted: Iterable[rbac.Permission]) -> Json:
    rules = rbac.rules(granted, namespaced=bool(namespace))
    kind = "Role" if namespace else "ClusterRole"
    return _object(_RBAC_V1, kind, name, namespace, rules=rules)


def _binding(name: str, namespace: str | None, role: str, account_namespace: str) -> Json:
    kind = "Role" if namespace else "ClusterRole"
    ref = {"apiGroup": _RBAC, "kind": kind, "name": role}
    account = {"kind": "ServiceAccount", "namespace": account_namespace, "name": NAME}
    return _object(_RBAC_V1, f"{kind}Binding", name, namespace, roleRef=ref, subjects=[account])


def deployment(install: Install) -> Json:
    token = {"audience": "api://AzureADTokenExchange", "expirationSeconds": 3600}
    pod = {
        "serviceAccountName": NAME,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "runAsGroup": _USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "topologySpreadConstraints": [
            {
                "maxSkew": 1,
                "topologyKey": "kubernetes.io/hostname",
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": {"matchLabels": _LABELS},
            }
        ],
        "containers": [_container(install)],
        "volumes": [
            {
                "name": "azure-token",
                "projected": {"sources": [{"serviceAccountToken": {**token, "path": _TOKEN_NAME}}]},
            },
            # The Kubernetes client hands certificates to OpenSSL as temporary files.
            {"name": "tmp", "emptyDir": {"medium": "Memory", "sizeLimit": "16Mi"}},
        ],
    }
    spec = {
        "replicas": 2,
        "selector": {"matchLabels": _LABELS},
        "template": {"metadata": {"labels": _LABELS}, "spec": pod},
    }
    return _object("apps/v1", "Deployment", NAME, install.namespace, spec=spec)


def _container(install: Install) -> Json:
    flags = {
        "health-address": f":{_HEALTH_PORT}",
        "metrics-address": f":{_METRICS_PORT}",
        "namespace": install.watch_namespace,
        "watch-filter": install.watch_filter,
    }

    def probe(path: str, **timing: int) -> Json:
        return {"httpGet": {"path": path, "port": "health"}, "timeoutSeconds": 5, **timing}

    return {
        "name": "manager",
        "image": install.image,
        "command": [NAME, "run"],
        "args": ["--leader-elect", *(f"--{k}={v}" for k, v in flags.items() if v)],
        "ports": [
            {"name": "health", "containerPort": _HEALTH_PORT},
            {"name": "metrics", "containerPort": _METRICS_PORT},
        ],
        "startupProbe": probe("/healthz", periodSeconds=2, failureThreshold=60),
        "livenessProbe": probe("/healthz", periodSeconds=20),
        "readinessProbe": probe("/readyz", periodSeconds=10),
        "resources": {"requests": {"cpu": "50m", "memory": "256Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            {"name": "azure-token", "mountPath": _TOKEN_FOLDER, "readOnly": True},
            {"name": "tmp", "mountPath": "/tmp"},
        ],
    }


def _object(api_version: str, kind: str, name: str, namespace: str | None, **rest: object) -> Json:
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    labelled = {**metadata, "labels": dict(_LABELS)}
    return {"apiVersion": api_version, "kind": kind, "metadata": labelled, **rest}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def as_yaml(documents: Iterable[Json]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, width=100)
