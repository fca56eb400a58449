"""`downslope playground`: serve the playground and open it."""

from typing import Annotated

import typer


def playground(
    port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, metavar="N", help="The port.", show_default="8765, or a free one if it is taken"
        ),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Watch networks, optimizers and agents learn, on a local page."""
    import webbrowser
    from contextlib import suppress

    from downslope.cli.frame import notice
    from downslope.playground import start

    with start(port) as running, suppress(KeyboardInterrupt):
        print(running.url, flush=True)
        notice("The playground is running. Press Ctrl-C to stop it.")
        if browser and not webbrowser.open(running.url):
            notice("No browser could be started. Open the address yourself.")
        running.wait()
