"""Writing a clusterctl repository and the chart: `python -m capz_bastion.install.release DIR`."""

import argparse
import shutil
from pathlib import Path

import yaml

from capz_bastion.api.raw import Json
from capz_bastion.install.chart import package
from capz_bastion.install.manifests import IMAGE, NAME, VERSION, Install, all_objects, as_yaml

# clusterctl upgrades only between the series listed here, so never remove an entry.
SERIES = ((0, 1),)
_FLAVORS = ("cluster-template*.yaml", "clusterclass-*.yaml")


def documents(image: str = IMAGE) -> dict[str, str]:
    """The provider's two files, by name. `image` is the default of a clusterctl variable."""
    metadata = {
        "apiVersion": "clusterctl.cluster.x-k8s.io/v1alpha3",
        "kind": "Metadata",
        "releaseSeries": [{"major": a, "minor": b, "contract": "v1beta2"} for a, b in SERIES],
    }
    components = all_objects(Install(image=f"${{CAPZ_BASTION_IMAGE:={image}}}"))
    return {"addon-components.yaml": as_yaml(components), "metadata.yaml": as_yaml([metadata])}


def templates() -> Path:
    """`templates/` is inside the package in a wheel, and next to it in a checkout."""
    package = Path(__file__).parent.parent
    shipped = package / "_data" / "templates"
    return shipped if shipped.is_dir() else package.parent / "templates"


def alerts() -> Json:
    rule: Json = yaml.safe_load((templates() / "monitoring" / "alerts.yaml").read_text())
    return rule


def write_chart(directory: Path, image: str = IMAGE) -> Path:
    """Returns the packaged chart. `image` is the default of its value."""
    directory.mkdir(parents=True, exist_ok=True)
    path = directory.absolute() / package.ARCHIVE
    path.write_bytes(package.archive(alerts(), image))
    return path


def write(directory: Path, image: str = IMAGE) -> Path:
    """Returns the folder of this version."""
    folder = directory.absolute() / f"addon-{NAME}" / f"v{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in documents(image).items():
        (folder / name).write_text(text)
    for pattern in _FLAVORS:
        for earlier in folder.glob(pattern):
            earlier.unlink()
        for flavor in templates().glob(pattern):
            shutil.copy(flavor, folder)
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a clusterctl repository and the chart.")
    parser.add_argument("directory", type=Path)
    parser.add_argument("--image", default=IMAGE, help="the default image of both")
    options = vars(parser.parse_args())
    print(write(**options), write_chart(**options), sep="\n")
