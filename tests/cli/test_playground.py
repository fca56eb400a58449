import webbrowser
from urllib.request import ProxyHandler, build_opener

import pytest

from downslope.cli import main
from downslope.playground import Playground


@pytest.mark.parametrize("options", [[], ["--no-browser"]])
def test_it_serves_the_page_until_ctrl_c(monkeypatch, capsys, options):
    opened, pages, fetch = [], [], build_opener(ProxyHandler({})).open

    def visit_and_interrupt(running):
        with fetch(running.url) as response:
            pages.append(response.read())
        raise KeyboardInterrupt

    monkeypatch.setattr(webbrowser, "open", opened.append)
    monkeypatch.setattr(Playground, "wait", visit_and_interrupt)
    with pytest.raises(SystemExit, match="0"):
        main(["playground", "--port", "0", *options])
    url = capsys.readouterr().out.strip()
    assert b"Downslope playground" in pages[0]
    assert opened == ([] if options else [url])
    with pytest.raises(OSError, match="refused"):
        fetch(url)
