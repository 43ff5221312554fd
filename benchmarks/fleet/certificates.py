"""Asking for grants as a person, and timing each until a watch shows its certificate."""

import asyncio
import time

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from benchmarks.fleet import clusters
from benchmarks.fleet.clusters import GRANT, Member
from benchmarks.fleet.rig import Rig
from capz_bastion.api.raw import dig
from capz_bastion.sandbox.standin.cache import Cache, Key
from capz_bastion.sandbox.standin.kinds import Kind

_WHO_AM_I = Kind("authentication.k8s.io/v1", "SelfSubjectReview")


class Certificates:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._grants = Cache(rig.kube, GRANT, self._note)
        self._asked: dict[str, float] = {}
        self._seen: dict[str, float] = {}

    async def __aenter__(self) -> "Certificates":
        review = await self._rig.kube.create(_WHO_AM_I.manifest({}))
        self._user = review["status"]["userInfo"]["username"]
        await self._grants.fill()
        self._watch = asyncio.create_task(self._grants.follow())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._watch.cancel()

    async def ask(self, member: Member, number: int) -> None:
        key = Ed25519PrivateKey.generate().public_key()
        person = {
            "user": self._user,
            "publicKey": key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode(),
        }
        name = f"person-{number}"
        self._asked[name] = await clusters.grant(self._rig, member, name, number, person=person)

    async def seconds(self) -> list[float]:
        """How long each took. It waits for them all."""

        async def all_seen() -> bool:
            return self._asked.keys() <= self._seen.keys()

        await self._rig.until("the grants' certificates", all_seen, 120)
        return [self._seen[name] - asked for name, asked in self._asked.items()]

    def _note(self, key: Key, _: object) -> None:
        if dig(self._grants.get(key), "status", "certificate"):
            self._seen.setdefault(key.name, time.time())
