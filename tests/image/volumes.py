"""Writes the files of a Pod's projected volumes, from the API server, as a kubelet would."""

from capz_bastion.api.raw import dig
from capz_bastion.sandbox.standin.kinds import Kind


def project(lab, pod, folder):
    """A second call replaces each file in one step, with a new token."""
    for volume in pod["spec"]["volumes"]:
        for source in dig(volume, "projected", "sources") or ():
            ((kind, wanted),) = source.items()
            home = folder / volume["name"]
            home.mkdir(parents=True, exist_ok=True)
            home.chmod(0o755)
            for name, text in _SOURCES[kind](lab, pod, wanted).items():
                draft = home / "..draft"
                draft.write_text(text)
                draft.chmod(volume["projected"]["defaultMode"])
                draft.replace(home / name)


def _token(lab, pod, wanted):
    metadata = pod["metadata"]
    account = Kind("v1", "ServiceAccount").path(
        metadata["namespace"], pod["spec"]["serviceAccountName"]
    )
    spec = {
        "audiences": [wanted["audience"]] if "audience" in wanted else [],
        "expirationSeconds": wanted["expirationSeconds"],
        "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"]},
    }
    answer = lab.run(lab.kube.request("POST", f"{account}/token", {"spec": spec}))
    return {wanted["path"]: answer["status"]["token"]}


def _config_map(lab, pod, wanted):
    namespace = pod["metadata"]["namespace"]
    data = lab.run(lab.kube.get(Kind("v1", "ConfigMap"), namespace, wanted["name"]))["data"]
    return {item["path"]: data[item["key"]] for item in wanted["items"]}


def _own_fields(_, pod, wanted):
    items = wanted["items"]
    return {item["path"]: dig(pod, *item["fieldRef"]["fieldPath"].split(".")) for item in items}


_SOURCES = {"serviceAccountToken": _token, "configMap": _config_map, "downwardAPI": _own_fields}
