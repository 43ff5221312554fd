"""The BastionSet resource: one Bastion for each cluster that its selectors match."""

from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field, StrictBool

from capz_bastion.api.base import Model
from capz_bastion.api.meta import KubeObject
from capz_bastion.api.parse import parse
from capz_bastion.api.raw import View, flag, one
from capz_bastion.api.spec import TemplateSpec
from capz_bastion.api.status import Condition, Status, StatusModel
from capz_bastion.api.values import CountOrShare

TEMPLATE_PATH = "spec.template.spec"
# The length of each list in the status, which a large fleet must not outgrow.
MOST_LISTED = 100

_LabelValue = Annotated[str, Field(max_length=63)]


class Requirement(Model):
    key: Annotated[str, Field(min_length=1, max_length=317)] = Field(description="The label.")
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"] = Field(description="The test.")
    values: Annotated[list[_LabelValue], Field(max_length=1000)] = Field(
        [], description="What In and NotIn compare with."
    )


class Selector(Model):
    match_labels: dict[str, str] = Field({}, description="Labels that must all be there.")
    match_expressions: Annotated[list[Requirement], Field(max_length=50)] = Field(
        [], description="Requirements that must all hold."
    )


class Template(Model):
    spec: TemplateSpec = Field(description="A Bastion's spec, without clusterName.")


class SetSpec(Model):
    namespace_selector: Selector = Field(description="Selects Namespaces. {} means all.")
    cluster_selector: Selector = Field(description="Selects Clusters in them. {} means all.")
    max_unavailable: CountOrShare = Field(
        "10%",
        description="How many clusters a change that replaces hosts may reach at a time. A "
        "percentage is rounded down, to at least 1. Defaults to 10%.",
    )
    prune: StrictBool = Field(
        False,
        description="Delete the Bastion of a cluster that stops matching, and all of them with "
        "the set. That opens public SSH again. Defaults to false.",
    )
    template: Template = Field(description="What each Bastion gets.")

    def most_unavailable(self, clusters: int) -> int:
        number = int(self.max_unavailable.removesuffix("%"))
        return max(number * clusters // 100, 1) if self.max_unavailable.endswith("%") else number


class ClusterNote(StatusModel):
    namespace: str = Field(description="The Cluster's namespace.")
    name: str = Field(description="The Cluster's name.")
    reason: str = Field(description="A stable word for scripts.")
    message: str = Field("", description="The cause, and the fix if there is one.")


class SetStatus(Status):
    observed_generation: int = Field(0, description="The generation that this status is for.")
    matched: int = Field(0, description="The Azure clusters that the selectors match.")
    ready: int = Field(0, description="Those whose Bastion is this set's, and ready or idle.")
    up_to_date: int = Field(0, description="Those whose Bastion has the whole template.")
    skipped: list[ClusterNote] = Field(
        [], description=f"The first {MOST_LISTED} clusters that match and get nothing, and why."
    )
    unready: list[ClusterNote] = Field(
        [], description=f"The first {MOST_LISTED} clusters whose Bastion isn't ready, and why."
    )
    unmatched: list[ClusterNote] = Field(
        [], description=f"The first {MOST_LISTED} clusters that keep a Bastion and no longer match."
    )
    conditions: list[Condition] = Field([], description="Ready and UpToDate.")


class BastionSet(KubeObject):
    # These can be read also from a spec that isn't valid.
    namespace_selector = one(View, "spec", "namespaceSelector")
    cluster_selector = one(View, "spec", "clusterSelector")
    template = one(View, "spec", "template", "spec")
    prunes = flag("spec", "prune")

    @cached_property
    def spec(self) -> SetSpec:
        """Raises SpecError."""
        return parse(SetSpec, self.get("spec"), "spec")

    @cached_property
    def status(self) -> SetStatus:
        return SetStatus.model_validate(self.get("status") or {})
