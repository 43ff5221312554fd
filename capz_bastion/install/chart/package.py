"""The chart's files, and the archive that `helm package` would make of them."""

import gzip
import io
import json
import tarfile

from capz_bastion.api.raw import Json
from capz_bastion.install.chart import templates, values
from capz_bastion.install.manifests import IMAGE, NAME, VERSION, as_yaml

ARCHIVE = f"{NAME}-{VERSION}.tgz"

_HEADER = "# Generated from capz_bastion/install by `make generate`. Do not edit.\n"
_CHART = {
    "apiVersion": "v2",
    "name": NAME,
    "description": "A safe way in to Cluster API Azure clusters",
    "type": "application",
    "version": VERSION,
    "appVersion": VERSION,
    # For ValidatingAdmissionPolicy. The suffix admits versions such as 1.30.2-eks.
    "kubeVersion": ">=1.30.0-0",
}
_NOTES = """\
To see that the controller runs:
  capz-bastion status -A --controller-namespace {{ .Release.Namespace }}

If you write bastions on AzureClusters, run this after each install and upgrade:
  capz-bastion extend-crd

`helm uninstall` keeps the CRDs and every bastion. Only the controller ends a grant, so delete the
open grants first.
"""


def files(alerts: Json, image: str = IMAGE) -> dict[str, str]:
    """By their paths in the chart. `alerts` is a PrometheusRule, and `image` the default."""
    declared = values.declared(image)
    # A comment of Go's, because Helm would print a YAML comment as an empty document.
    header = f"{{{{- /* {_HEADER[2:-1]} */}}}}\n"
    return {
        "Chart.yaml": _HEADER + as_yaml([_CHART]),
        "values.yaml": _HEADER + values.as_yaml(declared),
        "values.schema.json": json.dumps(values.as_schema(declared), indent=2) + "\n",
        "templates/NOTES.txt": _NOTES,
        **{f"templates/{n}": header + text for n, text in templates.all_templates(alerts).items()},
    }


def archive(alerts: Json, image: str = IMAGE) -> bytes:
    """It holds no time and no owner, so the same source gives the same bytes."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, text in files(alerts, image).items():
            entry, content = tarfile.TarInfo(f"{NAME}/{name}"), text.encode()
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return gzip.compress(packed.getvalue(), mtime=0)
