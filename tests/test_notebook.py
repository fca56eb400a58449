"""The lab notebook, and training in Jupyter, in a real kernel."""

import re
from pathlib import Path

import nbformat
import pytest
from jupyter_client.manager import start_new_kernel

NOTEBOOK = Path(__file__).parents[1] / "examples" / "optimizers.ipynb"


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("jupyter"))
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MPLBACKEND", raising=False)
        patch.setenv("IPYTHONDIR", folder)
        manager, client = start_new_kernel(startup_timeout=300, cwd=folder)
    yield manager, client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def execute(client, code, watch=lambda message: None):
    """The reply, and the content of all output."""
    outputs = []

    def keep(message):
        outputs.append(message["content"])
        watch(message)

    return client.execute_interactive(code, output_hook=keep, timeout=600, stop_on_error=False)["content"], outputs


def shown(outputs, kind):
    return [output["data"][kind] for output in outputs if kind in output.get("data", {})]


def test_the_lab_runs_with_progress_plots_and_the_playground(kernel):
    outputs = []
    for cell in nbformat.read(NOTEBOOK, as_version=4).cells:
        if cell.cell_type == "code":
            reply, more = execute(kernel[1], cell.source)
            assert reply["status"] == "ok", reply
            outputs += more
    assert [
        output["text"] for output in outputs if output.get("name") == "stderr" and "Warning" in output["text"]
    ] == []
    assert len(shown(outputs, "image/png")) == 5
    assert any(re.search("Epoch 1,000, loss .*100%", html) for html in shown(outputs, "text/html"))
    printed = "".join(output.get("text", "") for output in outputs)
    assert float(re.search(r"Lion: loss (\S+)", printed)[1]) < 0.3  # Guessing scores 0.69.
    assert re.match(r'<iframe src="http://127\.0\.0\.1:\d+/"', shown(outputs, "text/html")[-1])
    fetch = """
        from urllib.request import ProxyHandler, build_opener
        assert b"<title>Downslope playground" in build_opener(ProxyHandler({})).open(playground.url).read()
        playground.stop()
    """
    assert execute(kernel[1], fetch)[0]["status"] == "ok"


def test_the_stop_button_ends_training_and_the_run_can_go_on(kernel):
    manager, client = kernel
    interrupts = []

    def interrupt_once_training(message):
        if not interrupts and "Epoch" in str(message["content"].get("data")):
            interrupts.append(manager.interrupt_kernel())

    endless = """
        import downslope as ds
        X, y = ds.datasets.circles()
        net = ds.Network([2, 8, 1], output="sigmoid")
        ds.train(net, X, y, epochs=10**12, progress=True)
    """
    assert execute(client, endless, interrupt_once_training)[0].get("ename") == "KeyboardInterrupt"
    resumed = """
        stopped = net.history
        assert stopped.stopped_by == "interrupt"
        assert ds.train(net, X, y, updates=3, resume=True).n_updates == stopped.n_updates + 3
    """
    assert execute(client, resumed)[0]["status"] == "ok"
