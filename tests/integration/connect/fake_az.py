"""Stands in for `az network bastion tunnel` and `show`, with their habits, on loopback.

AZ_LEADS_TO      The port that a tunnel leads to.
AZ_ROUTES        JSON: a port for each target's resource ID or IP address. It wins over AZ_LEADS_TO.
AZ_REFUSES       az ends with this error before it listens.
AZ_DENIES        Each connection fails with this text. So does one while ~/az-denies holds a text.
AZ_STALLS        Azure Bastion never answers.
AZ_HOST          JSON: what differs from a Standard host with tunneling. `null` is no host.
AZ_EXTENSION     `missing`, or `old` for one before 1.0.1, which a failed connection ends.

It writes its arguments to ~/az.json, and keeps a file in ~/az-sessions for each open session.
"""

import argparse
import asyncio
import ipaddress
import json
import os
import re
import secrets
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

HOME = Path(os.environ["HOME"])
SESSIONS = HOME / "az-sessions"
RESOURCE_ID = r"(?i)/subscriptions/[^/]+/resourceGroups/[^/]+/providers/[^/]+(/[^/]+/[^/]+)+"


def log(level, text):
    shown = {"DEBUG": {"--debug"}, "INFO": {"--debug", "--verbose"}}.get(level)
    if not shown or shown & set(sys.argv):
        print(f"{level}: {text}", file=sys.stderr, flush=True)


def fail(text, status=1):
    log("ERROR", text)
    log("INFO", "Command ran in 0.100 seconds (init: 0.050, invoke: 0.050)")
    sys.exit(status)


class Parser(argparse.ArgumentParser):
    def error(self, message):
        fail(message, 2)


def parse():
    if os.environ.get("AZ_EXTENSION") == "missing":
        if os.environ.get("AZURE_EXTENSION_USE_DYNAMIC_INSTALL") == "no":
            fail("'bastion' is misspelled or not recognized by the system.", 2)
        if sys.stdin.isatty():
            input("The command requires the extension bastion. Do you want to install it now?")
        log("WARNING", "The command requires the extension bastion. It will be installed first.")
    words = sys.argv[1:4]
    if words[:2] != ["network", "bastion"] or words[2:] not in (["tunnel"], ["show"]):
        fail(f"'{' '.join(words)}' is misspelled or not recognized by the system.", 2)
    parser = Parser()
    parser.add_argument("--name", "-n", required=True)
    parser.add_argument("--resource-group", "-g", required=True)
    parser.add_argument("--subscription")
    parser.add_argument("--output", "-o", choices=["json", "jsonc", "none", "table", "tsv", "yaml"])
    for flag in ("--verbose", "--debug"):
        parser.add_argument(flag, action="store_true")
    if words[2] == "tunnel":
        parser.add_argument("--port", required=True, type=int)
        parser.add_argument("--resource-port", required=True, type=int)
        parser.add_argument("--target-resource-id", default="")
        parser.add_argument("--target-ip-address", type=ipaddress.ip_address)
    return words[2], parser.parse_args(sys.argv[4:])


def read_host(options):
    if (changes := json.loads(os.environ.get("AZ_HOST", "{}"))) is None:
        fail(f"(ResourceNotFound) The Resource '{options.name}' was not found.", 3)
    usual = {"name": options.name, "location": "eastus", "sku": {"name": "Standard"}}
    return usual | {"enableTunneling": True, "enableIpConnect": False} | changes


def check_target(options, host):
    if host["sku"]["name"] not in ("Standard", "Premium") or not host["enableTunneling"]:
        fail("Bastion Host SKU must be Standard or Premium and Native Client must be enabled.")
    if not options.target_ip_address:
        if not re.fullmatch(RESOURCE_ID, options.target_resource_id):
            fail("Please enter a valid resource ID.")
    elif not host["enableIpConnect"]:
        fail("`--target-ip-address` flag cannot be used when IpConnect is not enabled.")
    elif options.resource_port not in (22, 3389):
        fail("Custom ports are not allowed. Allowed ports for Tunnel with IP connect is 22, 3389.")


class Tunnel:
    def __init__(self, options):
        routes = json.loads(os.environ.get("AZ_ROUTES", "{}"))
        routes = {target.lower(): port for target, port in routes.items()}
        target = str(options.target_ip_address or options.target_resource_id).lower()
        self.leads_to = routes.get(target, os.environ.get("AZ_LEADS_TO"))
        self.sessions, self.hanging, self.ended = set(), [], asyncio.Event()

    async def serve(self, port):
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except OSError:
            fail("Defined port is currently unavailable")
        port = listener.getsockname()[1]
        log("WARNING", f"Opening tunnel on port: {port}")
        log("WARNING", f"Tunnel is ready, connect on port {port}")
        log("WARNING", "Ctrl + C to close")
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, self.ended.set)
        await asyncio.start_server(self.handle, sock=listener)
        await self.ended.wait()
        await asyncio.gather(*map(self.end, list(self.sessions)))
        os._exit(0)

    async def end(self, session):
        await asyncio.sleep(0.1)  # A request to Azure, which a hard stop would cut short.
        session.unlink(missing_ok=True)
        self.sessions.discard(session)

    async def handle(self, reader, writer):
        log("INFO", "Got a connection, starting a new thread")
        log("DEBUG", "Content: {'aztoken': 'eyJ0eXAi.secret.token'}")
        denial = os.environ.get("AZ_DENIES") or ("" if self.leads_to else "Target not found")
        with suppress(FileNotFoundError):
            denial = (HOME / "az-denies").read_text()
        if denial or os.environ.get("AZ_STALLS"):
            self.hanging.append(writer)
            return self.report(denial) if denial else None
        SESSIONS.mkdir(exist_ok=True)
        self.sessions.add(session := SESSIONS / secrets.token_hex(8))
        session.touch()
        log("INFO", "Websocket, connected status: True")
        # If the host can't reach the VM, it only closes the websocket.
        with suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.leads_to)
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
        log("INFO", "Websocket close, index: 0")
        writer.close()
        return await self.end(session)

    def report(self, denial):
        if os.environ.get("AZ_EXTENSION") != "old":
            log("INFO", f"Exception in handling client: {denial}")
            log("INFO", "Stopped local server..")
            return
        frames = 'Traceback (most recent call last):\n  File "tunnel.py", line 104\n    raise exp'
        text = f"Exception in thread Thread-1 (_start_tunnel):\n{frames}\nCloudError: {denial}"
        print(text, file=sys.stderr, flush=True)
        self.ended.set()


async def copy(source, sink):
    with suppress(ConnectionError):
        while data := await source.read(4096):
            log("INFO", f"Received debugger data, nbytes: {len(data)}, index: 0")
            sink.write(data)
            await sink.drain()
    sink.close()


def main():
    # Several may run at once, and a reader must not see half a file.
    (draft := HOME / f"az.json.{os.getpid()}").write_text(json.dumps(sys.argv[1:]))
    draft.replace(HOME / "az.json")
    command, options = parse()
    if refusal := os.environ.get("AZ_REFUSES"):
        fail(refusal)
    host = read_host(options)
    if command == "show":
        print(json.dumps(host))
        return
    check_target(options, host)
    asyncio.run(Tunnel(options).serve(options.port))


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
