"""A corporate network on loopback: a CONNECT proxy, and servers that show another CA's name."""

import asyncio
import ssl
from base64 import b64encode
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def certificate_for(address, path):
    """Writes a self-signed certificate to `path`, and returns a server's context that shows it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string(f"CN={path.stem}")
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))])
    validity = now - timedelta(hours=1), now + timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *validity)
    certificate = builder.add_extension(names, critical=False).sign(key, SHA256())
    path.write_bytes(certificate.public_bytes(Encoding.PEM))
    key_file = path.with_suffix(".key")
    key_file.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path, key_file)
    return context


async def join(near, far):
    """Pass bytes both ways between two pairs of a reader and a writer."""

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
                await writer.drain()
        writer.close()

    await asyncio.gather(copy(near[0], far[1]), copy(far[0], near[1]))


async def serve_in_front(url, ca_file, address, context):
    """A server at `address` that passes everything on to `url`."""
    target, trust = urlsplit(url), ssl.create_default_context(cafile=ca_file)

    async def serve(*near):
        await join(near, await asyncio.open_connection(target.hostname, target.port, ssl=trust))

    return await asyncio.start_server(serve, address, 0, ssl=context)


def address_of(server):
    return "{}:{}".format(*server.sockets[0].getsockname())


class Proxy:
    """It connects only to the addresses in `routes`, by the name that is asked for."""

    def __init__(self, routes, login=None):
        self.routes, self.login, self.asked = routes, login, set()

    async def start(self, context=None):
        self.server = await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=context)
        return self

    async def _serve(self, reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        self.asked.add(target := head.split()[1])
        if self.login and f"Basic {b64encode(self.login.encode()).decode()}" not in head:
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
        elif target in self.routes:
            far = await asyncio.open_connection(*self.routes[target].split(":"))
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await join((reader, writer), far)
        else:
            writer.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
        writer.close()
