"""The page in its frame, in a real JupyterLab."""

import json
import os
import subprocess
import sys
import time

import nbformat
import pytest
from playwright.sync_api import expect


@pytest.fixture
def lab(tmp_path):
    """The address of a notebook with one cell, in a JupyterLab that has no settings and fetches no news."""
    cell = nbformat.v4.new_code_cell("import downslope as ds\nds.playground.start(port=0)")
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=[cell], metadata=kernel), tmp_path / "class.ipynb")
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--LabApp.news_url=", "--log-level=ERROR"]
    options += [
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    environment = os.environ | dict.fromkeys(folders, str(tmp_path))
    with subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=tmp_path, env=environment) as process:
        try:
            while not list(tmp_path.glob("jpserver-*-open.html")):  # It is written after the file that is read below.
                assert process.poll() is None
                time.sleep(0.1)
            about = json.loads(next(tmp_path.glob("jpserver-*.json")).read_text())
            yield f"{about['url']}lab/tree/class.ipynb?token={about['token']}"
        finally:
            process.terminate()


def test_the_page_works_in_a_cell_and_undo_leaves_the_notebook_alone(browser, lab):
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(120_000)
        notebook = context.new_page()
        notebook.goto(lab)
        notebook.get_by_text("Python 3 (ipykernel) | Idle").wait_for()
        notebook.locator(".jp-Cell .cm-content").press("Control+Enter")
        page, address = notebook.frame_locator("iframe[title='Downslope playground']"), notebook.url
        page.locator("body[aria-busy=false]").wait_for()
        page.get_by_role("button", name="Step", exact=True).click()
        expect(page.locator("#counter")).to_contain_text("1 update")
        page.get_by_role("button", name="Circles").click()
        expect(page.locator("#counter")).to_contain_text("0 updates")
        page.get_by_role("button", name="Undo").click()
        expect(page.locator("#counter")).to_contain_text("1 update")
        with notebook.expect_download() as download:
            page.get_by_role("button", name="Python code").click()
        assert "updates=1" in download.value.path().read_text()
        assert page.locator("main:visible").evaluate("main => main.scrollWidth - main.clientWidth") == 0
        assert notebook.url == address
