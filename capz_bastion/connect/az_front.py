"""The local port in front of az's own.

az accepts any connection, and leaves it hanging if Azure Bastion refuses. So clients connect to
us, and we pass on only the connections that az's log reports as open.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from capz_bastion.connect.az_log import AzLog
from capz_bastion.connect.az_process import NoAnswer, az_failure
from capz_bastion.connect.processes import LOOPBACK
from capz_bastion.errors import BastionError, Transient
from capz_bastion.reasons import Reason

# az sets no timeout of its own, and an NSG drops packets without an answer.
_CONNECT_SECONDS = 30
# How long the connection that proved the tunnel waits for a client. sshd drops an idle one.
_SPARE_SECONDS = 10
_NO_ANSWER = "check that the VM runs, and that its NSG admits the Azure Bastion subnet"


@dataclass(frozen=True)
class _Connection:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    # What we have already read from the target.
    greeting: bytes


async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with suppress(ConnectionError):
        while data := await source.read(65536):
            sink.write(data)
            await sink.drain()
    sink.close()


class Front:
    def __init__(self, log: AzLog, notify: Callable[[str], None], *, is_ssh: bool) -> None:
        self._log, self._notify, self._is_ssh = log, notify, is_ssh
        # A failure in the log doesn't say whose it is, so connections are opened one at a time.
        self._turn = asyncio.Lock()
        self._spare: _Connection | None = None
        self._clients: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def listening(self, port: int) -> AsyncIterator[None]:
        """Prove that az can carry a connection, and only then open the port."""
        # Each session costs a login, so the first client gets this one.
        self._spare = await self._connect()
        expiry = asyncio.get_running_loop().call_later(_SPARE_SECONDS, self._drop_spare)
        try:
            server = await self._listen(port)
            try:
                yield
            finally:
                server.close()
        finally:
            expiry.cancel()
            self._drop_spare()
            if self._log.has_ended and self._clients:
                # One of them may be about to report what ended az.
                await asyncio.wait(self._clients, timeout=1)
            for client in self._clients:
                client.cancel()
            await asyncio.gather(*self._clients, return_exceptions=True)

    async def _listen(self, port: int) -> asyncio.Server:
        try:
            return await asyncio.start_server(self._accept, LOOPBACK, port)
        except OSError as error:
            cause = f"can't listen on {LOOPBACK}:{port}: {error.strerror}"
            fix = "choose another port, or leave it out"
            raise BastionError(Reason.PORT_TAKEN, cause, fix, "--local-port") from None

    def _drop_spare(self) -> None:
        if self._spare:
            self._spare.writer.close()
        self._spare = None

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = asyncio.create_task(self._serve(reader, writer))
        self._clients.add(client)
        client.add_done_callback(self._clients.discard)
        client.add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._spare and self._spare.reader.at_eof():
            self._drop_spare()
        spare, self._spare = self._spare, None
        try:
            far = spare or await self._connect()
        except BastionError as error:
            self._notify(str(error))
            return
        try:
            writer.write(far.greeting)
            await asyncio.gather(copy(reader, far.writer), copy(far.reader, writer))
        finally:
            far.writer.close()

    async def _connect(self) -> _Connection:
        writer = None
        try:
            async with self._turn:
                attempts = self._log.attempts
                reader, writer = await self._dial()
                await self._await_outcome(attempts)
            return _Connection(reader, writer, await _greeting(reader) if self._is_ssh else b"")
        except BaseException:
            if writer:
                writer.close()
            raise

    async def _dial(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        # az announces its port a moment before it listens there.
        for _ in range(50):
            if self._log.has_ended:
                break
            with suppress(OSError):
                return await asyncio.open_connection(LOOPBACK, self._log.port)
            await asyncio.sleep(0.1)
        raise az_failure("az doesn't listen", self._log.last_words)

    async def _await_outcome(self, attempts: int) -> None:
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                failure = await self._log.outcome_after(attempts)
        except TimeoutError:
            cause = f"az got no answer from Azure Bastion in {_CONNECT_SECONDS} seconds"
            raise NoAnswer(cause) from None
        if failure is not None:
            raise az_failure("az couldn't connect through Azure Bastion", failure)


async def _greeting(reader: asyncio.StreamReader) -> bytes:
    """sshd speaks first. az logs no failure if the host took the session but can't reach the VM."""
    with suppress(TimeoutError, ConnectionError):
        async with asyncio.timeout(_CONNECT_SECONDS):
            if greeting := await reader.read(65536):
                return greeting
    cause = "Azure Bastion took the connection, but the machine's port 22 didn't answer"
    raise Transient(Reason.TUNNEL_FAILED, cause, _NO_ANSWER)
