"""CRDs and webhooks for the six ASO kinds that CAPZ needs. ASO's source holds neither."""

from capz_bastion.sandbox.standin.kinds import Kind

# The version that CAPZ writes. ASO v2.22 stores each group at the version in STORED.
KINDS = (
    Kind("resources.azure.com/v1api20200601", "ResourceGroup"),
    Kind("network.azure.com/v1api20201101", "VirtualNetwork"),
    Kind("network.azure.com/v1api20201101", "VirtualNetworksSubnet"),
    Kind("network.azure.com/v1api20220701", "BastionHost"),
    Kind("network.azure.com/v1api20220701", "NatGateway"),
    Kind("network.azure.com/v1api20220701", "PrivateEndpoint"),
)
STORED = {"resources.azure.com": "v1api20200601storage", "network.azure.com": "v20250301storage"}
_OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def definition(kind, manager):
    versions = [
        {
            "name": version,
            "served": True,
            "storage": version == STORED[kind.group],
            "subresources": {"status": {}},
            "schema": {
                "openAPIV3Schema": {
                    "type": "object",
                    "properties": {"spec": _OPEN, "status": _OPEN},
                }
            },
        }
        for version in (_version(kind), STORED[kind.group])
    ]
    webhook = {
        "conversionReviewVersions": ["v1"],
        "clientConfig": manager.client_config("/convert"),
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural_of(kind)}.{kind.group}",
            "labels": {"app.kubernetes.io/name": "azure-service-operator"},
        },
        "spec": {
            "group": kind.group,
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": plural_of(kind)},
            "versions": versions,
            "conversion": {"strategy": "Webhook", "webhook": webhook},
        },
    }


def webhooks(manager):
    return [
        {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": f"{configuration}WebhookConfiguration",
            "metadata": {"name": "aso"},
            "webhooks": [_webhook(kind, verb, manager) for kind in KINDS],
        }
        for configuration, verb in (("Mutating", "mutate"), ("Validating", "validate"))
    ]


def plural_of(kind):
    return f"{kind.name.lower()}s"


def _webhook(kind, verb, manager):
    path = f"/{verb}-{kind.group.replace('.', '-')}-{_version(kind)}-{kind.name.lower()}"
    return {
        "name": f"{plural_of(kind)}.{kind.group}",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "matchPolicy": "Exact",
        "clientConfig": manager.client_config(path),
        "rules": [
            {
                "apiGroups": [kind.group],
                "apiVersions": [_version(kind)],
                "resources": [plural_of(kind)],
                "operations": ["CREATE", "UPDATE"],
            }
        ],
    }


def _version(kind):
    return kind.api_version.partition("/")[2]
