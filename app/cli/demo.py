import signal
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from io import StringIO
from pathlib import Path

import click
from rich.text import Text

from tracegrade.cli import main
from tracegrade.cli.options import json_option
from tracegrade.cli.output import err, out, print_json
from tracegrade.demo import stage, story
from tracegrade.schemas.errors import BadInput

_NEW_FOLDER = click.Path(path_type=Path, file_okay=False, resolve_path=True)


# TRACEGRADE_DATA is not read: it names the user's own store.
@click.command("demo")
@click.option("--serve", is_flag=True, help="Then fill the pages, and serve them until Ctrl-C.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="[default: a free one]")
@click.option("--keep", type=_NEW_FOLDER, help="A new folder to leave the agent, suite and report in.")
@click.option("--data", type=_NEW_FOLDER, help="A new folder to leave the store in.")
@json_option
def command(serve: bool, port: int, keep: Path | None, data: Path | None, as_json: bool) -> None:
    """Watch a production failure become a regression test. Needs no key and no network.

    It works in a temporary folder, with a store of its own.
    """
    for folder in (keep, data):
        if folder and folder.exists() and any(folder.iterdir()):
            raise BadInput(f"{folder} is not empty, and the demo writes only to a new folder")
    console, started = err if as_json else out, time.monotonic()
    console.print(Text("tracegrade demo: from a production failure to a regression test", "bold"))
    console.print(Text("A load-test analyst with real tools, a real bug, and a script for a model.", "dim"))
    with ExitStack() as stack:
        # Ended by a signal, it still stops its server and clears up.
        stack.callback(
            signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler)
        )
        folder = keep or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tracegrade-demo-")))
        scene = stack.enter_context(
            stage.opened(folder, data or folder / ".tracegrade", port, console, _invoke)
        )
        story.tell(scene)
        if serve:
            story.fill_pages(scene)
        seconds = round(time.monotonic() - started, 1)
        if as_json:
            print_json(
                {
                    "steps": scene.steps,
                    "seconds": seconds,
                    "folder": keep,
                    "url": scene.url if serve else None,
                }
            )
        console.print(Text(f"\nDone in {seconds:.0f} s.", "bold green"))
        if serve:
            console.print(
                Text.assemble("The pages are at ", (scene.url, "bold cyan"), " until you press Ctrl-C.")
            )
            with suppress(KeyboardInterrupt):
                scene.server.wait()
            return
    for typed, what in (
        ("demo --serve", "see all of this in the browser"),
        ("init", "start on your own agent"),
    ):
        scene.show(Text.assemble((f"tracegrade {typed:14}", "cyan"), what))


def _invoke(arguments: Sequence[str], width: int) -> tuple[int, str, str]:
    """In this process, which spares each command the seconds that it takes to start."""
    status, printed, complaint, before = 0, StringIO(), StringIO(), out.width
    out.width = width
    try:
        with redirect_stdout(printed), redirect_stderr(complaint):
            main(arguments, "tracegrade")
    except SystemExit as ending:
        status = int(ending.code or 0)
    finally:
        out.width = before
    if status == 130:
        raise KeyboardInterrupt
    return status, printed.getvalue(), complaint.getvalue()
