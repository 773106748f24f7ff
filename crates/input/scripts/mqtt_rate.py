#!/usr/bin/env python3
"""Measures how fast eywa-source spools MQTT messages, beside mosquitto_sub.

Needs Linux, Mosquitto and its clients, and a release build of eywa-source.
"""

import argparse
import re
import shutil
import socket
import struct
import subprocess
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

NODE = """[[stream]]
iri = "rate"
mqtt = {{ url = "mqtt://127.0.0.1:{port}", topic = "rate/{{sensor}}", qos = {qos} }}
columns = {{ sensor = "string", n = "integer", temp = "double" }}
"""
CONNECT = b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00"
PATIENCE = 120


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


@contextmanager
def running(command: list[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("wb") as errors:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        try:
            yield process
        finally:
            process.kill()
            process.wait()


def await_line(log: Path, text: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while text not in log.read_text():
        if time.monotonic() > deadline:
            raise SystemExit(f"no `{text}` in {log.name}:\n{log.read_text()}")
        time.sleep(0.01)


def packets(count: int, qos: int) -> bytes:
    """Made beforehand, because mosquitto_pub is slower than either subscriber."""

    def packet(n: int) -> bytes:
        topic = b"rate/s%d" % (n % 100)
        number = struct.pack("!H", n % 65535 + 1) if qos else b""
        payload = b'{"n":%d,"temp":%d.5}' % (n, n % 40)
        body = struct.pack("!H", len(topic)) + topic + number + payload
        return bytes([0x30 | qos << 1, len(body)]) + body

    return b"".join(map(packet, range(count)))


def publish(port: int, messages: bytes) -> None:
    with socket.create_connection(("127.0.0.1", port)) as connection:

        def send() -> None:
            connection.sendall(CONNECT + messages + b"\xe0\x00")

        threading.Thread(target=send, daemon=True).start()
        while connection.recv(1 << 16):
            pass


def spooled(metrics_port: int) -> int:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{metrics_port}/metrics") as response:
        text = response.read().decode()
    return sum(
        map(int, re.findall(r"^eywa_source_rows_total\S* (\d+)", text, re.MULTILINE))
    )


def measure(source: str, folder: Path, count: int, qos: int, inflight: int) -> str:
    port, metrics, messages = free_port(), free_port(), packets(count, qos)
    settings, node, log = folder / "m.conf", folder / "node.toml", folder / "m.log"
    settings.write_text(
        f"listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\n"
        f"max_inflight_messages {inflight}\nlog_type information\nlog_type subscribe\n"
    )
    node.write_text(NODE.format(port=port, qos=qos))
    mosquitto = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
    with running([mosquitto, "-c", str(settings)], log):
        await_line(log, "running")
        subscribe = (
            f"mosquitto_sub -h 127.0.0.1 -p {port} -t rate/# -q {qos} -C {count}"
        )
        with running(subscribe.split(), folder / "sub.log") as process:
            await_line(log, "rate/#")
            start = time.monotonic()
            publish(port, messages)
            process.wait(PATIENCE)
            baseline = count / (time.monotonic() - start)
        command = [source, str(node), "--metrics", f"127.0.0.1:{metrics}"]
        command += ["--broker", f"tcp://127.0.0.1:{free_port()}"]
        with running(command, folder / "source.log") as process:
            await_line(folder / "source.log", "subscribed")
            await_line(folder / "source.log", "has started")
            start = time.monotonic()
            publish(port, messages)
            while spooled(metrics) < count:
                if time.monotonic() > start + PATIENCE:
                    raise SystemExit(f"only {spooled(metrics)} of {count} rows arrived")
                time.sleep(0.01)
            rate = count / (time.monotonic() - start)
            status = Path(f"/proc/{process.pid}/status").read_text()
    peak = int(status.split("VmHWM:")[1].split()[0]) / 1024
    return (
        f"QoS {qos}: mosquitto_sub {baseline:,.0f}/s, eywa-source {rate:,.0f}/s "
        f"({rate / baseline:.0%}), peak {peak:.1f} MiB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="the eywa-source program")
    parser.add_argument("--messages", type=int, default=200_000)
    parser.add_argument("--inflight", type=int, default=20, help="as in Mosquitto")
    parser.add_argument("--folder", help="where to put the spool")
    options = parser.parse_args()
    for qos in (0, 1):
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            size = (options.messages, qos, options.inflight)
            print(measure(options.source, Path(folder), *size), flush=True)


if __name__ == "__main__":
    main()
