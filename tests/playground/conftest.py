import json
import zlib

import numpy as np
import pytest

from downslope.playground import start
from downslope.playground.tab import Tab


def decode(data):
    """A message from the server, read without the server's own code."""
    start = 4 + int.from_bytes(data[:4], "little")

    def array(value):
        if "$array" not in value:
            return value
        return np.frombuffer(data, value["$array"], value["length"], start + value["offset"])

    return json.loads(data[4:start], object_hook=array, parse_constant=pytest.fail)


class Visitor:
    """Talks to a tab as the page does, and keeps the latest reply of each type."""

    def __init__(self, link):
        self.tab = Tab()
        self.open(link)

    def raw(self, *messages):
        """It waits while a link is being followed."""
        self.notice = self.left = None
        while True:
            for reply in map(decode, self.tab.work([*messages, '{"do": "seen"}'])):
                setattr(self, reply["type"], reply)
            if self.frame["goal"] is None:
                return
            messages = ()

    def open(self, link):
        self.send(do="open", link=link)

    def send(self, **command):
        self.raw(json.dumps(command))

    def set(self, **settings):
        self.send(do="set", settings=settings)

    def upload(self, content, name="data.csv"):
        content = content.encode() if isinstance(content, str) else content
        head = json.dumps({"do": "upload", "name": name, "file": zlib.crc32(content) + 1}).encode()
        self.raw(len(head).to_bytes(4, "little") + head + content)

    def answer(self, label):
        self.open({answer["label"]: answer["link"] for answer in self.notice["answers"]}[label])

    def take(self, n_steps):
        """Exactly so many steps, without the clock."""
        view = self.tab.view
        end = view.run.steps + n_steps
        while view.run.steps < end:
            view.advance(end - view.run.steps)
        self.send(do="pause")

    def play_until_paused(self):
        self.send(do="play")
        while self.frame["isPlaying"]:
            self.raw()

    def download(self, what):
        self.send(do="download", what=what)
        return self.file["content"].tobytes()


@pytest.fixture
def visit():
    return Visitor


@pytest.fixture(name="decode")
def decode_fixture():
    return decode


@pytest.fixture(scope="module")
def server():
    with start(port=0) as running:
        yield running
