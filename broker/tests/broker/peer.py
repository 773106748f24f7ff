"""Plays a source and a client with libzmq, in the bytes that docs/protocol.md gives.

Usage: peer.py [KEY@]tcp://HOST:PORT KEY_FILE
"""

import sys
from pathlib import Path

import zmq
from zmq.utils import z85

BROKER_KEY, _, ENDPOINT = sys.argv[1].rpartition("@")
SECRET = z85.encode(bytes.fromhex(Path(sys.argv[2]).read_text().split()[1]))
PUBLIC = zmq.curve_public(SECRET)
TOPIC, NEAR_TOPIC = b"a" * 16, b"a" * 15 + b"b"
ADDRESS = b"tcp://127.0.0.1:1"
PATIENCE_MS = 60_000


def varint(number: int) -> bytes:
    if number < 128:
        return bytes([number])
    return bytes([number % 128 + 128]) + varint(number // 128)


def text(value: bytes) -> bytes:
    return varint(len(value)) + value


def publish(topic: bytes, address: bytes = ADDRESS) -> bytes:
    return b"\x04\x01" + topic + text(address)


def connect() -> "zmq.Socket[bytes]":
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
    socket.linger = 0
    socket.rcvhwm = (
        0  # libzmq aborts when a link with heartbeats and a full queue is cut.
    )
    socket.rcvtimeo = PATIENCE_MS
    socket.setsockopt(zmq.HEARTBEAT_IVL, 10)
    socket.setsockopt(zmq.HEARTBEAT_TIMEOUT, PATIENCE_MS)
    if BROKER_KEY:
        socket.curve_secretkey = SECRET
        socket.curve_publickey = PUBLIC
        socket.curve_serverkey = z85.encode(bytes.fromhex(BROKER_KEY))
    socket.connect(ENDPOINT)
    return socket


def is_cut_off_for(frames: list[bytes]) -> bool:
    with connect() as peer, peer.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
        for frame in frames:
            peer.send(frame)
        return bool(monitor.poll(PATIENCE_MS))


def main() -> None:
    assert is_cut_off_for([b"\x04\xff"]), "a malformed message"
    assert is_cut_off_for([publish(TOPIC) + bytes(1 << 20)]), "a frame past the limit"
    assert is_cut_off_for([publish(TOPIC, b"x" * 301)]), "an address past the limit"
    assert is_cut_off_for([b"\x04\x00\x07" + varint(10_001) + TOPIC * 10_001]), "topics"
    assert is_cut_off_for([publish(n.to_bytes(16, "big")) for n in range(10_001)]), (
        "calls"
    )

    with connect() as stranger:
        stranger.send(b"\x05hello")
        assert stranger.recv() == b"\x04", "the broker says which version it speaks"

    with connect() as client, connect() as source:
        client.send(publish(TOPIC))
        assert client.recv() == b"\x04\x01" + TOPIC + b"\x00", "no source is there"

        source.send(b"\x04\x00\x07\x01" + TOPIC)
        key = (
            b"\x01" + text(z85.decode(PUBLIC).hex().encode()) if BROKER_KEY else b"\x00"
        )
        assert source.recv() == b"\x04\x00" + key + text(ADDRESS), "the call stood"
        assert client.recv() == b"\x04\x01" + TOPIC + b"\x01\x01\x07", "source 7 has it"

        client.send(publish(NEAR_TOPIC))
        assert client.recv() == b"\x04\x01" + NEAR_TOPIC + b"\x01\x00", (
            "topics match exactly"
        )


if __name__ == "__main__":
    main()
