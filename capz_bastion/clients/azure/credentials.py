"""Builds the azure-identity credential for a principal. It never falls back to another login."""

import os

from azure.core.credentials_async import AsyncTokenCredential
from azure.core.pipeline.transport import AioHttpTransport
from azure.identity.aio import (
    AzureCliCredential,
    CertificateCredential,
    ClientSecretCredential,
    EnvironmentCredential,
    ManagedIdentityCredential,
    WorkloadIdentityCredential,
)

from capz_bastion.clients.azure.clouds import Cloud
from capz_bastion.clients.azure.principal import Principal
from capz_bastion.errors import BastionError
from capz_bastion.reasons import Reason

# Where the install manifests mount the workload identity token. CAPZ uses the same path.
TOKEN_FILE = "/var/run/secrets/azure/tokens/azure-identity-token"
_PRINCIPAL_IN_ENVIRONMENT = ("AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PATH")


def credential_for(
    who: Principal, cloud: Cloud, transport: AioHttpTransport
) -> AsyncTokenCredential:
    options = {"transport": transport, "retry_total": 0}
    login = {"tenant_id": who.tenant_id, "client_id": who.client_id, "authority": cloud.authority}
    try:
        match who.method:
            case "secret":
                return ClientSecretCredential(client_secret=who.secret.decode(), **login, **options)
            case "certificate":
                return CertificateCredential(
                    certificate_data=who.secret, password=who.password, **login, **options
                )
            case "workload":
                path = os.environ.get("AZURE_FEDERATED_TOKEN_FILE", TOKEN_FILE)
                return WorkloadIdentityCredential(token_file_path=path, **login, **options)
            case "managed":
                return ManagedIdentityCredential(client_id=who.client_id, retry_total=0)
            case "caller":
                # Not DefaultAzureCredential: outside Azure, its managed identity probe is slow.
                if any(map(os.environ.get, _PRINCIPAL_IN_ENVIRONMENT)):
                    return EnvironmentCredential(authority=cloud.authority, **options)
                return AzureCliCredential(process_timeout=30)
    except (ValueError, TypeError):
        # The SDK's own message may quote the secret.
        cause = f"{who.origin} has a tenant ID, client ID or {who.method} that can't be read"
        raise BastionError(Reason.INVALID_IDENTITY, cause, "correct it or its Secret") from None
