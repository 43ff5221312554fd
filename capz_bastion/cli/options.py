"""The options that commands share, spelt as kubectl spells them."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Kubeconfig = Annotated[
    Path | None, Option("--kubeconfig", help="The management cluster's kubeconfig.")
]
Context = Annotated[str | None, Option("--context", help="The kubeconfig context to use.")]
Namespace = Annotated[
    str | None, Option("--namespace", "-n", help="Defaults to the context's namespace.")
]
AllNamespaces = Annotated[bool, Option("--all-namespaces", "-A", help="Look in every namespace.")]
Output = Annotated[Format, Option("--output", "-o", help="The output format.")]

UseClusterIdentity = Annotated[
    bool,
    Option("--use-cluster-identity", help="Use the cluster's Azure identity, not your own login."),
]
ArmEndpoint = Annotated[
    str | None,
    Option(envvar="CAPZ_BASTION_ARM_ENDPOINT", help="Resource Manager's URL in a private cloud."),
]
AuthorityHost = Annotated[
    str | None,
    Option(envvar="CAPZ_BASTION_AUTHORITY_HOST", help="The login URL in a private cloud."),
]
AzureCaFile = Annotated[
    Path | None,
    Option(
        envvar="CAPZ_BASTION_AZURE_CA_FILE",
        exists=True,
        dir_okay=False,
        help="The CA certificate of a private cloud's two URLs.",
    ),
]
