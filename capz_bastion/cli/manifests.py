"""`manifests`: print what installs the controller."""

import re
from collections.abc import Callable
from enum import StrEnum
from typing import Annotated

import typer
from typer import BadParameter, Option

from capz_bastion.cli.output import print_json


class Syntax(StrEnum):
    YAML = "yaml"
    JSON = "json"


def _must_be(what: str, pattern: str) -> Callable[[str | None], str | None]:
    # An empty value is refused too: an unset shell variable must not widen an install.
    def check(value: str | None) -> str | None:
        if value is not None and not re.fullmatch(pattern, value, re.ASCII):
            raise BadParameter(f"{value!r} is not {what}")
        return value

    return check


_NAMESPACE = _must_be("the name of a namespace", r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_LABEL = _must_be("a label value", r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?")
_IMAGE = _must_be("an image reference", r"\w[-\w.:/@]*")
_SUBSCRIPTION = _must_be("a subscription ID", r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def manifests(
    image: Annotated[
        str | None,
        Option(callback=_IMAGE, help="The controller's image. None is published: build your own."),
    ] = None,
    namespace: Annotated[
        str | None,
        Option(
            "--namespace",
            "-n",
            callback=_NAMESPACE,
            help="Run in this existing namespace, instead of creating capz-bastion-system.",
        ),
    ] = None,
    watch_namespace: Annotated[
        str | None,
        Option(
            callback=_NAMESPACE,
            help="Run in and serve only this namespace, with Roles only and without the CRDs.",
        ),
    ] = None,
    watch_filter: Annotated[
        str | None,
        Option(
            callback=_LABEL,
            help="Serve only clusters whose cluster.x-k8s.io/watch-filter label has this value.",
        ),
    ] = None,
    crds_only: Annotated[
        bool, Option("--crds-only", help="Print only the CRDs and their admission policy.")
    ] = False,
    skip_crds: Annotated[
        bool, Option("--skip-crds", help="Leave out what --crds-only prints.")
    ] = False,
    azure_role: Annotated[
        str | None,
        Option(
            metavar="SUBSCRIPTION",
            callback=_SUBSCRIPTION,
            help="Print only the Azure role definition for this subscription, as JSON.",
        ),
    ] = None,
    output: Annotated[Syntax, Option("--output", "-o", help="The output format.")] = Syntax.YAML,
    run_command: Annotated[
        bool,
        Option(
            "--run-command",
            help="Add to --azure-role what `nodeLogin: RunCommand` needs: root on every VM.",
        ),
    ] = False,
) -> None:
    """Print the manifests that install the controller.

    Example: capz-bastion manifests --image IMAGE | kubectl apply -f -
    """
    from capz_bastion.install.azure_role import definition
    from capz_bastion.install.manifests import (
        IMAGE,
        NAMESPACE,
        Install,
        all_objects,
        as_yaml,
        definitions,
    )

    if sum(map(bool, (crds_only, skip_crds, azure_role))) > 1:
        raise BadParameter("choose one of --crds-only, --skip-crds and --azure-role")
    if run_command and not azure_role:
        raise BadParameter("--run-command needs --azure-role")
    if azure_role:
        print_json(definition(azure_role, run_command=run_command))
        return
    home = namespace or watch_namespace or NAMESPACE
    install = Install(image or IMAGE, home, watch_namespace, watch_filter)
    objects = definitions() if crds_only else all_objects(install, with_crds=not skip_crds)
    if output is Syntax.JSON:
        print_json({"apiVersion": "v1", "kind": "List", "items": objects})
    else:
        typer.echo(as_yaml(objects), nl=False)
