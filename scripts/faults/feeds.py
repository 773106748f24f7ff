"""The ways in which readings reach the sources. Each keeps those it has sent in NAME.csv."""

import http.client
import time
from datetime import UTC, datetime

import city
from hosts import PATIENCE, Hosts

MOSQUITTO = "mosquitto"
MQTT_PORT = 1883
HTTP_PORT = 8088

# A followed file gets this many rows in each turn of the schedule's loop.
FOLLOWED_ROWS = 25
RECORDED_ROWS = 100_000
# A pause of up to 3 s holds no progress, and the machine may be busy.
LATENESS = 'lateness = "5s"'

MOSQUITTO_SETTINGS = f"""\
user root
listener {MQTT_PORT}
allow_anonymous true
max_queued_messages 0
persistence true
"""


class Recorded:
    """Files that are whole before the query starts."""

    scale = city.FAST
    # The host that surely has a long fault, and which.
    ordeal: tuple[str, str] | None = None

    def __init__(self, hosts: Hosts, streams: list[str], seed: int) -> None:
        self.hosts, self.streams, self.seed = hosts, streams, seed
        # The fault that keeps each host's process from running, if any.
        self.stopped: dict[str, str] = {}
        self.count = 0

    def __str__(self) -> str:
        return type(self).__name__.lower()

    def keys(self, stream: str) -> str:
        """What the node file says of the input."""
        return f'file = "{stream}.csv"'

    def prepare(self) -> None:
        self.append(RECORDED_ROWS)

    def turn(self) -> None:
        """Sends the readings of one turn."""

    def now(self) -> float:
        """The time of the next reading."""
        return city.START + self.count

    def append(self, count: int) -> None:
        for salt, stream in enumerate(self.streams, 2 * self.seed):
            self.keep(stream, city.rows(salt, range(self.count, self.count + count)))
        self.count += count

    def keep(self, stream: str, rows: str) -> None:
        with (self.hosts.folder / f"{stream}.csv").open("a") as file:
            file.write(rows)


class Followed(Recorded):
    """Files that grow, and whose rows alone move progress."""

    def keys(self, stream: str) -> str:
        return f'follow = "{stream}.csv"\nclock = "data"'

    def prepare(self) -> None:
        pass

    def turn(self) -> None:
        self.append(FOLLOWED_ROWS)


class Sensors(Recorded):
    """One reading for each stream in each turn, timed by the clock, which also moves progress.

    A sensor is on its receiver's host, and takes no reading while that is down. So none is late
    by the sensor's doing, and as no fault begins within a turn, it is known which were taken.
    """

    scale = city.REAL

    def prepare(self) -> None:
        pass

    def now(self) -> float:
        return time.time()

    def turn(self) -> None:
        self.count += 1
        for salt, stream in enumerate(self.streams, 2 * self.seed):
            at = datetime.now(UTC).isoformat(timespec="milliseconds")
            row = city.row(at, salt, self.count)
            try:
                if self.send(stream, row):
                    self.keep(stream, row)
            except ConnectionRefusedError:
                # The receiver is still starting.
                pass

    def send(self, stream: str, row: str) -> bool:
        """Tells whether the reading was taken."""
        raise NotImplementedError


class Mqtt(Sensors):
    """Messages at QoS 1, through a Mosquitto that has a host of its own."""

    ordeal = (MOSQUITTO, "partition")

    def keys(self, stream: str) -> str:
        url = f"mqtt://{self.hosts.addresses[MOSQUITTO]}:{MQTT_PORT}"
        return f'mqtt = {{ url = "{url}", topic = "city/{stream}" }}\n{LATENESS}'

    def prepare(self) -> None:
        (self.hosts.folder / "mosquitto.conf").write_text(MOSQUITTO_SETTINGS)

    def send(self, stream: str, row: str) -> bool:
        if MOSQUITTO in self.stopped:
            return False
        topic, payload = f"city/{stream}".encode(), (city.HEADER + row).encode()
        body = bytes([0, len(topic)]) + topic + b"\0\1" + payload
        connect = b"\x10\x0c\0\x04MQTT\x04\x02\0\0\0\0"
        with self.hosts.connect(MOSQUITTO, MQTT_PORT) as link:
            link.sendall(connect + bytes([0x32, len(body)]) + body)
            with link.makefile("rb") as answers:
                answer = answers.read(8)
        if answer != b"\x20\2\0\0\x40\2\0\1":
            raise RuntimeError(f"Mosquitto answered {answer!r}")
        return True


class Http(Sensors):
    """Posts to each source. Readings wait while it is paused, as they would in its socket."""

    ordeal = ("a", "pause")

    def __init__(self, hosts: Hosts, streams: list[str], seed: int) -> None:
        super().__init__(hosts, streams, seed)
        self.waiting: dict[str, str] = {}

    def keys(self, stream: str) -> str:
        return f"http = {{ listen = {HTTP_PORT} }}\n{LATENESS}"

    def send(self, stream: str, row: str) -> bool:
        if stream in self.stopped:
            if self.stopped[stream] != "pause":
                return False
            self.waiting[stream] = self.waiting.get(stream, "") + row
            return False
        waited = self.waiting.pop(stream, "")
        link = http.client.HTTPConnection("127.0.0.1", HTTP_PORT, timeout=PATIENCE)
        link.sock = self.hosts.connect(stream, HTTP_PORT)
        try:
            link.request("POST", "/", city.HEADER + waited + row)
            if (status := link.getresponse().status) != 200:
                raise RuntimeError(f"{stream} answered a reading with {status}")
        finally:
            link.close()
        self.keep(stream, waited)
        return True


KINDS: list[type[Recorded]] = [Recorded, Followed, Mqtt, Http]
