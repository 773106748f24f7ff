"""A CSE that takes TLS and a token, and one that lets the source read but not subscribe."""

import os
import subprocess
from collections.abc import Iterator

from acme import TOKEN, wait_for
from deployment import Deployment
from life import Watch, subscription

KEYS = """
ca = "site.pem"
token_env = "EYWA_ONEM2M_TOKEN"
"""
NOTIFY = 'notify = { listen = 0, cert = "site.pem", key = "site.key" }'
CERTIFY = (
    "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=site -keyout site.key -out site.pem"
    " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
)


def check(deployment: Deployment) -> Iterator[str]:
    subprocess.run(
        CERTIFY.split(), cwd=deployment.folder, check=True, capture_output=True
    )
    os.environ["EYWA_ONEM2M_TOKEN"] = TOKEN
    cse = deployment.infrastructure_node(deployment.folder / "site.pem")
    cse.application("lab")
    cse.admit(["Ceywa"])
    cse.container("/lab/open", [])
    cse.admit(["Ceywa"], may_subscribe=False)
    cse.container("/lab/strict", [])

    for keys, cause in (("", "certificate"), ('ca = "site.pem"', "401")):
        node = deployment.node_file("wrong", cse, keys)
        refused = deployment.start("eywa", "streams", "--node", node)
        assert refused.process.wait(60) == 1 and cause in refused.log.read_text()
    yield "an unknown certificate and a missing token are errors"

    # With no check to fall back on, only a notification can bring the last reading.
    node = deployment.node_file("notified", cse, f'{KEYS}check = "1h"\n{NOTIFY}')
    notified = Watch(deployment, cse, "/lab/open", node)
    wait_for("a reading comes", lambda: notified.provoke(notified))
    notified.settle()
    notified.write(1)
    notified.settle()
    assert subscription(cse, "/lab/open")[1].startswith("https://")
    yield "requests and notifications go by TLS"

    node = deployment.node_file("polled", cse, KEYS)
    polled = Watch(deployment, cse, "/lab/strict", node, subscribes=False)
    wait_for("the source polls", lambda: "polling" in polled.client.log.read_text())
    polled.write(1, 2, 3)
    polled.settle()
    yield "a container that may not be subscribed to is polled"
