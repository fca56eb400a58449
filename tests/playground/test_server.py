import gc
import http.client
import json
import re
import time
from contextlib import ExitStack
from pathlib import Path
from weakref import WeakSet

import psutil
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import downslope as ds
from downslope.playground import app, start
from downslope.playground.tab import Tab
from downslope.playground.wire import MAX_MESSAGE_BYTES


def port_of(server):
    return int(re.search(r":(\d+)/", server.url)[1])


def get(server, path="/", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port_of(server))
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    connection.close()
    return response


def socket_to(server, **options):
    options = {"origin": server.url.rstrip("/"), "proxy": None, "max_size": None, **options}
    return connect(server.url.replace("http", "ws") + "socket", **options)


@pytest.fixture
def ask(decode):
    def ask(socket, **command):
        socket.send(json.dumps(command))
        while (reply := decode(socket.recv(120)))["type"] != "frame":
            pass
        return reply

    return ask


def test_it_listens_on_loopback_only(server):
    listening = [c.laddr for c in psutil.Process().net_connections() if c.status == psutil.CONN_LISTEN]
    assert [address.ip for address in listening if address.port == port_of(server)] == ["127.0.0.1"]


def test_the_page_is_served_and_may_load_nothing_from_elsewhere(server):
    assert get(server).getheader("Content-Security-Policy").startswith("default-src 'self'")
    assert get(server, "/main.js", Host="localhost:9").getheader("Content-Type").startswith("text/javascript")
    assert get(server, "/../app.py").status == 404
    for path in Path(app.__file__).with_name("static").rglob("*.*"):
        assert path.suffix == ".svg" or not re.search("https?:|innerHTML", path.read_text("utf-8"))


@pytest.mark.parametrize(
    "headers", [{"Host": "site.example"}, {"Host": "localhost.site.example"}, {"Origin": "http://site.example"}]
)
def test_requests_for_or_from_another_site_are_refused(server, headers):
    assert get(server, **headers).status == 403


@pytest.mark.parametrize("origin", [None, "null", "http://site.example", "http://127.0.0.1:1"])
def test_a_socket_from_another_page_is_refused(server, origin):
    with pytest.raises(InvalidStatus, match="403"), socket_to(server, origin=origin):
        pass


def test_tabs_are_kept_apart(server, ask):
    with socket_to(server) as one, socket_to(server) as other:
        ask(one, do="open", link="network")
        ask(other, do="open", link="network")
        assert ask(one, do="step")["steps"] == 1
        assert ask(other, do="pause")["steps"] == 0


def test_closing_a_tab_ends_its_training_and_frees_it(server, ask, monkeypatch):
    living = WeakSet()

    class WatchedTab(Tab):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            living.add(self)

    monkeypatch.setattr(app, "Tab", WatchedTab)
    with socket_to(server) as socket:
        ask(socket, do="open", link="network?speed=1000000000")
        assert ask(socket, do="play")["isPlaying"]
        assert len(living) == 1
    deadline = time.monotonic() + 60
    while living:
        assert time.monotonic() < deadline
        time.sleep(0.05)
        gc.collect()


def test_one_tab_too_many_is_told_why(monkeypatch, ask):
    monkeypatch.setattr(app, "MAX_TABS", 2)
    with start(port=0) as server, ExitStack() as stack:
        for _ in range(2):
            ask(stack.enter_context(socket_to(server)), do="open", link="landscape")
        with pytest.raises(ConnectionClosed, match="2 tabs, which is the limit"), socket_to(server) as socket:
            socket.recv(60)


def test_an_oversized_message_closes_only_its_own_socket(server, ask):
    with socket_to(server) as bystander:
        with socket_to(server) as socket, pytest.raises(ConnectionClosed):  # noqa: PT012 (either call may notice)
            socket.send(bytes(MAX_MESSAGE_BYTES + 1))
            socket.recv(60)
        assert ask(bystander, do="open", link="network")["steps"] == 0


def test_a_port_in_use_is_named_unless_it_was_only_the_usual_one(server, monkeypatch):
    with pytest.raises(ds.InputError, match=f"port {port_of(server)}"):
        start(port_of(server))
    monkeypatch.setattr("downslope.playground.server.USUAL_PORT", port_of(server))
    with start() as second:
        assert port_of(second) != port_of(server)
        assert get(second).status == 200
    with pytest.raises(ConnectionError):
        get(second)
