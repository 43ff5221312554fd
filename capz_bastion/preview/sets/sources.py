"""The sets that a plan rests on, each with its errors and the place where it is written."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from capz_bastion.api.bastion_set import TEMPLATE_PATH, BastionSet, SetSpec
from capz_bastion.api.limits import limit_errors
from capz_bastion.api.raw import Json
from capz_bastion.api.spec import TemplateSpec
from capz_bastion.errors import Finding, SpecError
from capz_bastion.planner.sets.planner import template_error
from capz_bastion.preview.desired import FUTURE
from capz_bastion.preview.loading.lines import Located
from capz_bastion.preview.loading.manifests import Manifest, Manifests
from capz_bastion.preview.report import BastionPlan
from capz_bastion.reasons import Reason

_LONGEST_NAME = 63
_TEMPLATE_FIELDS = {field.alias or name for name, field in TemplateSpec.model_fields.items()}


class TemplateManifest(Manifest):
    """A set's manifest, standing in for that of a Bastion which it writes."""

    def locate(self, found: Finding) -> Located:
        return super().locate(_in_template(found))


@dataclass(frozen=True)
class SetSource:
    bastion_set: BastionSet
    # None for a set that is only stored.
    manifest: Manifest | None = None
    # Those of a manifest. A set that has any is not planned.
    errors: tuple[Finding, ...] = ()

    def locate(self, found: Finding) -> Finding:
        return self.manifest.locate(found) if self.manifest else found

    def label(self, plan: BastionPlan) -> BastionPlan:
        """The plan of a Bastion that is this set's, but doesn't follow its template."""
        return replace(plan, set_name=self.bastion_set.name)

    def claim(self, plan: BastionPlan) -> BastionPlan:
        """The plan of a Bastion as this set's: its findings point into the template."""
        warnings, errors = (
            [self.locate(_in_template(one)) if _is_in_spec(one) else one for one in findings]
            for findings in (plan.warnings, plan.errors)
        )
        return self.label(replace(plan, warnings=warnings, errors=errors))


def sets_after_apply(
    stored: Iterable[BastionSet], manifests: Manifests | None
) -> dict[str, SetSource]:
    """By name. A set from a file keeps the age of the stored one, which decides between sets."""
    sources = {found.name: SetSource(found) for found in stored}
    for manifest in manifests.of_kind("BastionSet") if manifests else ():
        live = sources[manifest.name].bastion_set if manifest.name in sources else None
        created = manifest.text("metadata", "creationTimestamp") or FUTURE
        new: Json = {"metadata": {"name": manifest.name, "creationTimestamp": created}}
        applied = BastionSet((live or new) | {"spec": manifest.body.get("spec", {})})
        errors = [*manifest.errors, *map(manifest.locate, _errors(applied, live))]
        errors.sort(key=lambda found: found.position)
        sources[manifest.name] = SetSource(applied, manifest, tuple(errors))
    return sources


def _is_in_spec(found: Finding) -> bool:
    """A Bastion's plan also has findings about other objects, such as the AzureCluster."""
    top, *below = found.field.split(".")
    is_ours = top == "spec" and bool(_TEMPLATE_FIELDS.intersection(below[:1]))
    return is_ours and not isinstance(found, Located)


def _in_template(found: Finding) -> Finding:
    if not _is_in_spec(found):
        return found
    return replace(found, field=TEMPLATE_PATH + found.field.removeprefix("spec"))


def _errors(bastion_set: BastionSet, stored: BastionSet | None) -> Iterator[Finding]:
    """What the controller would report, and what the API server would refuse."""
    if error := template_error(bastion_set):
        yield from error.findings
    if len(bastion_set.name) > _LONGEST_NAME:
        cause = f"the name becomes a label, so it has at most {_LONGEST_NAME} characters"
        yield Finding(Reason.INVALID_VALUE, cause, "shorten it", "metadata.name")
    try:
        spec = bastion_set.spec
    except SpecError:
        return
    yield from _selector_errors(spec)
    yield from limit_errors(bastion_set.template, TEMPLATE_PATH, stored and stored.template)


def _selector_errors(spec: SetSpec) -> Iterator[Finding]:
    selectors = {"namespace": spec.namespace_selector, "cluster": spec.cluster_selector}
    for name, selector in selectors.items():
        for index, term in enumerate(selector.match_expressions):
            needs_values = term.operator in ("In", "NotIn")
            if needs_values != bool(term.values):
                cause = f"{term.operator} {'needs' if needs_values else 'takes no'} values"
                fix = "list at least one" if needs_values else "remove them"
                at = f"spec.{name}Selector.matchExpressions[{index}].values"
                yield Finding(Reason.INVALID_VALUE, cause, fix, at)
