"""Real oneM2M servers, and the requests that sensors and their owners would send them."""

import hmac
import http.client
import json
import ssl
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

ADMIN = "CAdmin"
TOKEN = "open-sesame"
RESOURCE_TYPES = {"acp": 1, "ae": 2, "cnt": 3, "cin": 4}
RETRIEVE_AND_DISCOVER = 2 + 32
CREATE = 1

# ACME looks up the host's own name when it starts, and there is no resolver to ask.
LAUNCHER = """
import socket
socket.gethostbyname = lambda name: "127.0.0.1"
from acmecse.__main__ import main
main()
"""


def wait_for(what: str, holds: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting until {what}")
        time.sleep(0.1)


def send(
    port: int,
    method: str,
    path: str,
    headers: dict[str, str],
    body: str | None = None,
    certificate: Path | None = None,
) -> tuple[int, bytes]:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    if certificate:
        context = ssl.create_default_context(cafile=certificate)
        connection = http.client.HTTPSConnection(
            "127.0.0.1", port, timeout=60, context=context
        )
    try:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


class Cse:
    """An ACME server: an infrastructure node, or a middle node that registers with one."""

    def __init__(
        self,
        folder: Path,
        kind: str,
        port: int,
        registrar: "Cse | None" = None,
        certificate: Path | None = None,
    ) -> None:
        self.id, self.name, self.port = f"id-{kind}", f"cse-{kind}", port
        self.certificate = certificate
        self.url = (
            f"{'https' if certificate else 'http'}://127.0.0.1:{port}/{self.name}"
        )
        self.folder = folder / self.name
        self.folder.mkdir()
        settings = f"""
            [basic.config]
            cseType={kind.upper()}
            cseID={self.id}
            cseName={self.name}
            serviceProviderID=//example.org
            adminID={ADMIN}
            cseHost=127.0.0.1
            networkInterface=127.0.0.1
            httpPort={port}
            databaseType=memory
            logLevel=warning
            """
        if registrar:
            settings += f"""
            registrarCseHost=127.0.0.1
            registrarCsePort={registrar.port}
            registrarCseID={registrar.id}
            registrarCseName={registrar.name}
            """
        if certificate:
            tokens = self.folder / "tokens"
            tokens.write_text(hmac.new(b"salt", TOKEN.encode(), "sha256").hexdigest())
            settings += f"""
            [cse.security]
            secret=salt
            [http.security]
            useTLS=true
            caCertificateFile={certificate}
            caPrivateKeyFile={certificate.with_suffix(".key")}
            enableTokenAuth=true
            tokenAuthFile={tokens}
            """
        settings += """
            [cse.registration]
            allowedCSROriginators=/id-in,/id-mn
            checkInterval=2
            """
        (self.folder / "acme.ini").write_text(
            "\n".join(map(str.strip, settings.splitlines()))
        )
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-uc", LAUNCHER, "--headless", "-dir", self.folder],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
            )

    def is_up(self) -> bool:
        """ACME listens before it is ready, so its log is asked and not its port."""
        return "CSE started" in (self.folder / "log").read_text()

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        origin: str = ADMIN,
        ty: int | None = None,
    ) -> Any:
        headers = {
            "X-M2M-Origin": origin,
            "X-M2M-RI": uuid.uuid4().hex,
            "X-M2M-RVI": "3",
            "Accept": "application/json",
            "Content-Type": "application/json" + (f";ty={ty}" if ty else ""),
        }
        if self.certificate:
            headers["Authorization"] = f"Bearer {TOKEN}"
        text = None if body is None else json.dumps(body)
        status, answer = send(
            self.port, method, f"/{self.name}{path}", headers, text, self.certificate
        )
        assert status < 300, f"{method} {path}: {status} {answer!r}"
        return json.loads(answer) if answer else None

    def create(
        self, parent: str, kind: str, origin: str = ADMIN, **attributes: Any
    ) -> Any:
        key = f"m2m:{kind}"
        return self.request(
            "POST", parent, {key: attributes}, origin, RESOURCE_TYPES[kind]
        )[key]

    def discover(self, criteria: str) -> list[str]:
        """The paths of the resources that match, from below the CSE's own name."""
        found = self.request("GET", f"?fu=1&{criteria}")["m2m:uril"]
        return sorted(path.split(self.name, 1)[1] for path in found)

    def subscribed(self) -> list[str]:
        """The containers that have a subscription, once for each."""
        return [path.rsplit("/", 1)[0] for path in self.discover("ty=23")]

    def admit(self, originators: list[str], may_subscribe: bool = True) -> None:
        """Makes the policy under which sources read containers and subscribe to them."""
        rule = {
            "acor": originators,
            "acop": RETRIEVE_AND_DISCOVER + CREATE * may_subscribe,
        }
        own = {"acr": [{"acor": [ADMIN], "acop": 63}]}
        self.policy: str = self.create("", "acp", pv={"acr": [rule]}, pvs=own)["ri"]

    def application(self, name: str) -> None:
        self.create("", "ae", f"C{name}", rn=name, api="Nsensor", rr=False, srv=["3"])

    def container(
        self, path: str, labels: list[str], capacity: int = 1000, **limits: int
    ) -> None:
        parent, name = path.rsplit("/", 1)
        labelled: dict[str, Any] = {"lbl": labels} if labels else {}
        labelled |= limits
        self.create(
            parent, "cnt", rn=name, acpi=[self.policy], mni=capacity, **labelled
        )

    def write(self, path: str, content: object) -> datetime:
        """Adds a reading, and gives the time that the CSE made it."""
        created = self.create(path, "cin", con=content)["ct"]
        return datetime.strptime(created, "%Y%m%dT%H%M%S,%f").replace(tzinfo=UTC)
