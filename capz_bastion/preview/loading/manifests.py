"""The Kubernetes objects that `plan` uses among the documents, each with its errors."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, Self
from unicodedata import normalize

from capz_bastion.api import marks
from capz_bastion.api.parse import MOST_ERRORS, capped
from capz_bastion.api.raw import Json, dig
from capz_bastion.errors import Finding
from capz_bastion.model.keys import is_private
from capz_bastion.preview.loading import pasting, schemas
from capz_bastion.preview.loading.documents import MOST_ENTRIES, Document, DocumentReader
from capz_bastion.preview.loading.files import read_texts
from capz_bastion.preview.loading.lines import Located, Map, Seq, follow
from capz_bastion.reasons import Reason

_CAPI, _CAPZ = ("v1beta1", "v1beta2"), ("v1beta1",)
# The kinds that we read, each with its API group and the versions that we support.
_VERSIONS = {
    "AzureCluster": (marks.CAPZ_GROUP, _CAPZ),
    "AzureClusterTemplate": (marks.CAPZ_GROUP, _CAPZ),
    "AzureMachine": (marks.CAPZ_GROUP, _CAPZ),
    "AzureMachinePool": (marks.CAPZ_GROUP, _CAPZ),
    "AzureMachineTemplate": (marks.CAPZ_GROUP, _CAPZ),
    "Bastion": (marks.GROUP, (marks.VERSION,)),
    "BastionSet": (marks.GROUP, (marks.VERSION,)),
    "Cluster": (marks.CAPI_GROUP, _CAPI),
    "ClusterClass": (marks.CAPI_GROUP, _CAPI),
    "KubeadmConfig": (f"bootstrap.{marks.CAPI_GROUP}", _CAPI),
    "KubeadmConfigTemplate": (f"bootstrap.{marks.CAPI_GROUP}", _CAPI),
    "KubeadmControlPlane": (f"controlplane.{marks.CAPI_GROUP}", _CAPI),
    "MachineDeployment": (marks.CAPI_GROUP, _CAPI),
    "MachinePool": (marks.CAPI_GROUP, _CAPI),
    "Namespace": ("", ("v1",)),
    "Secret": ("", ("v1",)),
}
_PROVIDER_GROUPS = (f"controlplane.{marks.CAPI_GROUP}", f"bootstrap.{marks.CAPI_GROUP}")
# Their namespace is "".
_CLUSTER_SCOPED = ("BastionSet", "Namespace")
_KINDS = {kind.lower(): kind for kind in _VERSIONS}
# Replaces a private key. `is_private` matches it too, so the field still gets the right error.
_HIDDEN_KEY = "(a PRIVATE KEY)"
# The errors that a character which nobody can see may be behind.
_ABOUT_SPELLING = (
    Reason.INVALID_VALUE,
    Reason.INVALID_CIDR,
    Reason.INVALID_SSH_KEY,
    Reason.UNSUPPORTED_VERSION,
)


@dataclass(eq=False)
class Manifest:
    kind: str
    namespace: str
    name: str
    # As the API server would store it. Its types can be trusted only if it has no errors.
    body: Json = field(repr=False)
    document: Document = field(repr=False)
    errors: list[Located] = field(default_factory=list)

    def locate(self, found: Finding) -> Located:
        """The finding, at the line of its field or of the nearest field above that is written."""
        if isinstance(found, Located):
            return found
        return _located(found, self.document)

    def text(self, *path: str) -> str:
        """The string at a path, or "" if there is anything else."""
        return _text(self.body, *path)


@dataclass
class Manifests:
    # The errors of files and documents that couldn't be read.
    errors: list[Located] = field(default_factory=list)
    _found: dict[tuple[str, str, str], Manifest] = field(default_factory=dict)

    @classmethod
    def read(cls, arguments: list[str], namespace: str) -> Self:
        manifests, any_object = cls(), False
        reader = DocumentReader(manifests.errors)
        for text in read_texts(arguments, manifests.errors):
            for document in reader.documents(text):
                for item in _objects(document, manifests.errors):
                    any_object = True
                    manifests._add(item, namespace)
        manifests.errors = capped(manifests.errors)
        if not any_object and not manifests.errors:
            cause, fix = "there is no Kubernetes object", "pass the manifests of a cluster"
            files = ", ".join(arguments)
            manifests.errors.append(Located(Reason.NO_MANIFESTS, cause, fix, file=files))
        return manifests

    def get(self, kind: str, namespace: str, name: str) -> Manifest | None:
        return self._found.get((kind, namespace, name))

    def of_kind(self, kind: str) -> list[Manifest]:
        """Sorted by namespace and name, so that the order of the files doesn't matter."""
        return [self._found[key] for key in sorted(key for key in self._found if key[0] == kind)]

    def _add(self, document: Document, namespace: str) -> None:
        kind = document.value["kind"]
        if kind not in _VERSIONS:
            self._add_unchecked(document, namespace)
            return
        if _is_other_projects(document.value):
            return
        if _count_values(document.value) > MOST_ENTRIES:
            # Validating it could take a kilobyte for each value that is wrong.
            cause = f"this {kind} has more than {MOST_ENTRIES:,} values, so no API server takes it"
            self.errors.append(
                _located(Finding(Reason.INPUT_TOO_LARGE, cause, "shorten it"), document)
            )
            return
        body = _stored(document.value, hide_keys=kind != "Secret")
        namespace = _text(body, "metadata", "namespace") or namespace
        namespace = "" if kind in _CLUSTER_SCOPED else namespace
        new = Manifest(kind, namespace, _text(body, "metadata", "name"), body, document)
        new.errors += map(new.locate, capped(_validate(new)))
        if kind == "AzureMachineTemplate" and not new.name:
            self.errors += new.errors  # It is never looked up, so report its errors now.
        first = self._found.setdefault((kind, namespace, new.name), new)
        if first is not new and first.body != body:
            place = f"{first.document.file}:{first.document.line}"
            cause = f"this {kind} is also at {place}, with different content"
            twice = Finding(Reason.DUPLICATE_OBJECT, cause, "keep one", "metadata.name")
            first.errors = capped([*first.errors, *new.errors, new.locate(twice)])

    def _add_unchecked(self, document: Document, namespace: str) -> None:
        """We have no schema for identities, or other providers' control planes and configs."""
        value, name = document.value, _text(document.value, "metadata", "name")
        group = _text(value, "apiVersion").rpartition("/")[0]
        if name and (value["kind"] == "AzureClusterIdentity" or group in _PROVIDER_GROUPS):
            key = value["kind"], _text(value, "metadata", "namespace") or namespace, name
            self._found.setdefault(key, Manifest(*key, _stored(value, hide_keys=True), document))


def _located(found: Finding, document: Document) -> Located:
    line, value, cause = document.line, None, found.cause
    for container, key in follow(document.value, found.field):
        line, value = container.lines[key], container[key]
    is_text = isinstance(value, str) and found.reason in _ABOUT_SPELLING
    if is_text and (odd := pasting.odd_space_in(str(value))):
        cause = f"{cause}; it has {odd} in it"
    return Located(found.reason, cause, found.fix, found.field, document.file, line)


def _objects(document: Document, errors: list[Located]) -> Iterator[Document]:
    """The objects in a document or its lists. Other tools' YAML, such as Helm values, has none."""
    value, file = document.value, document.file
    kind = _text(value, "kind")
    if len(errors) > MOST_ERRORS:
        return
    if isinstance(value, Seq):
        for item, line in zip(value, value.lines, strict=True):
            if isinstance(item, Map):
                yield from _objects(Document(file, line, item), errors)
    elif not isinstance(value, Map):
        cause, fix = "this is text, not a Kubernetes object", "remove it, or make it a comment"
        errors.append(Located(Reason.INVALID_MANIFEST, cause, fix, "", file, document.line))
    elif kind.endswith("List") and isinstance(items := value.get("items"), Seq):
        for item in items:
            # In a list such as AzureClusterList, the API server omits each item's kind.
            if isinstance(item, Map) and kind != "List" and "kind" not in item:
                item.update(kind=kind.removesuffix("List"), apiVersion=value.get("apiVersion"))
                item.lines |= dict.fromkeys(("kind", "apiVersion"), value.lines["kind"])
        yield from _objects(Document(file, document.line, items), errors)
    elif (meant := _KINDS.get(_letters(kind), kind)) != kind and "apiVersion" in value:
        typo = Finding(Reason.INVALID_VALUE, "there is no such kind", f"write {meant}", "kind")
        errors.append(_located(typo, document))
    elif kind:
        yield document
    elif marks.CAPI_GROUP in _text(value, "apiVersion") or dig(value, "spec", "bastionSpec"):
        cause = "this object has no kind"
        errors.append(Located(Reason.MISSING_FIELD, cause, "add it", "kind", file, document.line))


def _count_values(value: Any) -> int:
    inside = value.values() if isinstance(value, Map) else value if isinstance(value, Seq) else ()
    return 1 + sum(map(_count_values, inside))


def _letters(kind: str) -> str:
    """A kind without the case, spaces and look-alike characters in which a typo may differ."""
    return "".join(filter(str.isalpha, normalize("NFKC", kind))).lower()


def _is_other_projects(value: Json) -> bool:
    """Other projects also have a Cluster, a Bastion or a Secret."""
    group = _text(value, "apiVersion").rpartition("/")[0]
    return bool(group) and not value["kind"].startswith("Azure") and marks.CAPI_GROUP not in group


def _validate(manifest: Manifest) -> Iterable[Finding]:
    body, (group, versions) = manifest.body, _VERSIONS[manifest.kind]
    supported = [f"{group}/{version}".removeprefix("/") for version in versions]
    if body.get("apiVersion") not in supported:
        cause = f"this version of {manifest.kind} is not supported"
        fix = f"convert it to {' or '.join(supported)}"
        yield Finding(Reason.UNSUPPORTED_VERSION, cause, fix, "apiVersion")
    invalid = list(schemas.check(body.get("metadata", {}), schemas.METADATA, "metadata"))
    if model := schemas.BY_KIND.get(manifest.kind):
        invalid += schemas.check(body, model)
    yield from sorted(map(manifest.locate, invalid), key=lambda found: found.position)
    if dig(body, "metadata", "name") in (None, ""):
        yield missing_field("metadata.name")
    if manifest.kind == "AzureCluster":
        yield from _misplaced_bastion_spec(body, "spec")
    elif manifest.kind == "AzureClusterTemplate":
        yield from _misplaced_bastion_spec(body, "spec", "template", "spec")


def missing_field(at: str) -> Finding:
    return Finding(Reason.MISSING_FIELD, "the field is required", "add it", at)


def _misplaced_bastion_spec(body: Json, *path: str) -> Iterator[Finding]:
    """A misspelt or misplaced `bastionSpec` would otherwise silently mean "no bastion"."""
    spec, at, cause = dig(body, *path), ".".join(path), "there is no such field"
    for key in spec if isinstance(spec, dict) else ():
        if key != "bastionSpec" and get_close_matches(key.lower(), ["bastionspec"], cutoff=0.75):
            yield Finding(Reason.UNKNOWN_FIELD, cause, "write bastionSpec", f"{at}.{key}")
    for wrong in ("bastionSpec",), (*path, "networkSpec", "bastionSpec"):
        if dig(body, *wrong) is not None:
            yield Finding(Reason.UNKNOWN_FIELD, cause, f"move it to {at}", ".".join(wrong))


def _stored(value: Any, *, hide_keys: bool) -> Any:
    """A plain copy without nulls, and without a private key that a message might repeat."""
    if isinstance(value, dict):
        # A VM's files may hold a key. No message repeats them, and they decide its revision.
        return {
            key: _stored(item, hide_keys=hide_keys and key != "cloudInit")
            for key, item in value.items()
            if item is not None
        }
    if isinstance(value, list):
        return [_stored(item, hide_keys=hide_keys) for item in value]
    return _HIDDEN_KEY if hide_keys and isinstance(value, str) and is_private(value) else value


def _text(value: Any, *path: str) -> str:
    return found if isinstance(found := dig(value, *path), str) else ""
