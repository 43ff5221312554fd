"""Who is calling, and what they may do: the token endpoint and role checks."""

import base64
import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from .ids import ResourceId, within
from .wire import ArmError, Json, Reply, read, read_list, refuse_unknown_keys


@dataclass(frozen=True)
class Principal:
    secret: str | None = None
    expired: bool = False
    actions: tuple[str, ...] = ("*",)
    scopes: tuple[str, ...] = ("/",)

    @classmethod
    def from_json(cls, body: Json) -> "Principal":
        refuse_unknown_keys(body, ["secret", "expired", "actions", "scopes"])
        given = {name: value for name, value in body.items() if value is not None}
        return cls(
            secret=read(given, "secret", "") if "secret" in given else None,
            expired=read(given, "expired", False),
            actions=tuple(read_list(given, "actions", str)) if "actions" in given else cls.actions,
            scopes=tuple(read_list(given, "scopes", str)) if "scopes" in given else cls.scopes,
        )

    def reaches(self, target: ResourceId) -> bool:
        return any(within(target.key, scope.lower()) for scope in self.scopes)

    def may(self, action: str, target: ResourceId) -> bool:
        return self.reaches(target) and any(
            fnmatchcase(action.lower(), pattern.lower()) for pattern in self.actions
        )


_UNRESTRICTED = Principal()
# Microsoft's library for Go adds these to every request.
_OPENID_SCOPES = {"openid", "offline_access", "profile"}


class Directory:
    def __init__(self) -> None:
        self.token_requests: list[Json] = []
        self._principals: dict[str, Principal] = {}
        self._tokens: dict[str, str] = {}
        self._callers: dict[str, str] = {}

    def register(self, client_id: str, principal: Principal) -> None:
        self._principals[client_id.lower()] = principal

    def principal(self, client_id: str) -> Principal:
        return self._principals.get(client_id.lower(), _UNRESTRICTED)

    def token_for(self, caller: str) -> str:
        if caller not in self._tokens:
            self._tokens[caller] = token = f"fake{secrets.token_hex(16)}"
            self._callers[token] = caller
        return self._tokens[caller]

    def authenticate(self, header: str) -> str:
        scheme, _, token = header.partition(" ")
        if scheme.lower() != "bearer":
            raise ArmError("AuthenticationFailed", "The request has no bearer token.", 401)
        if token not in self._callers:
            raise ArmError("InvalidAuthenticationToken", "The token was not issued here.", 401)
        return self._callers[token]

    def authorize(
        self, caller: str, action: str, target: ResourceId, code: str = "AuthorizationFailed"
    ) -> None:
        if not self.principal(caller).may(action, target):
            message = f"The client '{caller}' may not perform action '{action}' on '{target}'."
            raise ArmError(code, message, 403)

    def permissions(self, caller: str, scope: ResourceId) -> Json:
        principal = self.principal(caller)
        role = {"actions": principal.actions, "notActions": []}
        role |= {"dataActions": [], "notDataActions": []}
        return {"value": [role] if principal.reaches(scope) else []}

    def grant(self, tenant: str, form: Mapping[str, str]) -> Reply:
        """Answer an OAuth 2 client credentials request."""
        client_id, kind = form.get("client_id", ""), _grant_kind(form)
        reply = self._refusal(form, kind) or Reply(
            200,
            {"token_type": "Bearer", "expires_in": 3599, "access_token": self.token_for(client_id)},
        )
        request = {"clientID": client_id, "tenant": tenant, "scope": form.get("scope", "")}
        self.token_requests.append({**request, "grant": kind, "status": reply.status})
        return reply

    def _refusal(self, form: Mapping[str, str], kind: str) -> Reply | None:
        client_id = form.get("client_id", "")
        principal = self.principal(client_id)
        if form.get("grant_type") != "client_credentials":
            return _oauth_error("unsupported_grant_type", 70003, "Use client_credentials.")
        if not client_id:
            return _oauth_error("invalid_request", 900144, "The request has no client_id.")
        resources = set(form.get("scope", "").split()) - _OPENID_SCOPES
        if len(resources) != 1 or not resources.pop().endswith("/.default"):
            return _oauth_error("invalid_scope", 1002012, "The scope must end in /.default.")
        if kind == "none":
            return _oauth_error("invalid_client", 7000216, "Send a secret or an assertion.")
        if kind == "secret" and principal.secret not in (None, form["client_secret"]):
            return _oauth_error("invalid_client", 7000215, f"Wrong secret for '{client_id}'.")
        if principal.expired:
            number = {"secret": 7000222, "certificate": 700027, "federated": 700024}[kind]
            return _oauth_error("invalid_client", number, f"Expired credential for '{client_id}'.")
        return None


def instance_metadata(origin: str, authorization_endpoint: str) -> Json:
    """Vouch for an authority, which some libraries ask for before they sign in."""
    authority = authorization_endpoint.partition("/oauth2/")[0]
    host = origin.removeprefix("https://")
    return {
        "tenant_discovery_endpoint": f"{authority}/v2.0/.well-known/openid-configuration",
        "metadata": [{"preferred_network": host, "preferred_cache": host, "aliases": [host]}],
    }


def openid_configuration(origin: str, tenant: str) -> Json:
    return {
        "issuer": f"{origin}/{tenant}/v2.0",
        "authorization_endpoint": f"{origin}/{tenant}/oauth2/v2.0/authorize",
        "token_endpoint": f"{origin}/{tenant}/oauth2/v2.0/token",
    }


def _grant_kind(form: Mapping[str, str]) -> str:
    if form.get("client_secret"):
        return "secret"
    if not (assertion := form.get("client_assertion")):
        return "none"
    # A client signs its own certificate assertion; a federated one comes from another issuer.
    try:
        issuer = json.loads(base64.urlsafe_b64decode(assertion.split(".")[1] + "=="))["iss"]
    except (ValueError, LookupError, TypeError):
        return "federated"
    return "certificate" if issuer == form.get("client_id") else "federated"


def _oauth_error(error: str, number: int, message: str) -> Reply:
    description = f"AADSTS{number}: {message}"
    body = {"error": error, "error_description": description, "error_codes": [number]}
    return Reply(401 if error == "invalid_client" else 400, body)
