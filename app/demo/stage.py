"""Where the demo happens: a folder of its own, a running `serve`, and a terminal."""

import difflib
import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx2
from rich.console import Console
from rich.text import Text

from tracegrade.demo import records
from tracegrade.schemas.errors import CouldNotEvaluate

_PATIENCE = 120
_INDENT = 3
_FILES = ("agent.py", "records.json", "tracegrade.yaml", "models.yaml")


@dataclass
class Stage:
    folder: Path
    console: Console
    environment: dict[str, str]
    url: str
    server: subprocess.Popen[bytes]
    steps: list[dict[str, Any]] = field(default_factory=list)
    runs: int = 0

    def step(self, name: str, title: str) -> dict[str, Any]:
        """Open a step, and return the place for what it finds."""
        self.steps.append({"name": name, "title": title, "commands": []})
        self.console.print(Text.assemble("\n", (f"{len(self.steps)}. ", "bold cyan"), (title, "bold")))
        return self.steps[-1]

    def show(self, text: str | Text, style: str = "") -> None:
        text = Text(text, style) if isinstance(text, str) else text
        for line in text.wrap(self.console, self.console.width - _INDENT):
            line = Text(" " * _INDENT) + line
            line.rstrip()
            self.console.print(line)

    def show_command(self, *arguments: str) -> None:
        typed = shlex.join(["tracegrade", *arguments])
        self.steps[-1]["commands"].append({"command": typed})
        self.show(Text.assemble(("$ ", "dim"), (typed, "cyan")))

    def tracegrade(self, *arguments: str, expect: int = 0, quiet: bool = False) -> None:
        """Run a real command, and show it with its output."""
        self.show_command(*arguments)
        done = self.python("tracegrade", *arguments, expect=expect)
        self.steps[-1]["commands"][-1]["exit_status"] = done.returncode
        if not quiet:
            self.show(Text.from_ansi(done.stdout.rstrip()))

    def python(
        self, module: str, *arguments: str, expect: int | None = 0
    ) -> subprocess.CompletedProcess[str]:
        command = [sys.executable, "-m", module, *arguments]
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, encoding="utf-8", check=False
        )
        if expect not in (None, done.returncode):
            said = f"{done.stdout}{done.stderr}".strip()
            raise CouldNotEvaluate(
                f"`{shlex.join(command[2:])}` ended with {done.returncode}, not {expect}:\n{said}"
            )
        return done

    def api(self, path: str) -> Any:
        return httpx2.get(self.url + path, trust_env=False, timeout=_PATIENCE).raise_for_status().json()

    def traffic(self, conversations: int, days: float) -> dict[str, int]:
        """Have users talk to the agent, and wait until every run has its verdict."""
        self.runs += int(self.python("tracegrade.demo.traffic", str(conversations), str(days)).stdout)
        for _ in self.waiting("score the traffic"):
            stats: dict[str, int] = self.api("/api/v1/stats")
            if stats["runs"] >= self.runs and not stats["pending"]:
                break
        return stats

    def edit(self, changes: dict[str, str], *, show: bool = True) -> None:
        """Change the agent's source."""
        path = self.folder / "agent.py"
        before = after = path.read_text(encoding="utf-8")
        for old, new in changes.items():
            after = after.replace(old, new)
        path.write_text(after, encoding="utf-8")
        diff = difflib.unified_diff(before.splitlines(), after.splitlines(), n=2, lineterm="")
        for line in list(diff)[3:] if show else ():  # after its three lines of header
            self.show(line, {"+": "green", "-": "red"}.get(line[0], "dim"))

    def waiting(self, what: str) -> Iterator[None]:
        deadline = time.monotonic() + _PATIENCE
        while self.server.poll() is None and time.monotonic() < deadline:
            yield
            time.sleep(0.1)
        log = (self.folder / "serve.log").read_text(encoding="utf-8")
        raise CouldNotEvaluate(f"`tracegrade serve` did not {what}:\n{log}")


@contextmanager
def opened(folder: Path, data: Path, port: int, console: Console) -> Iterator[Stage]:
    folder.mkdir(parents=True, exist_ok=True)
    for name in _FILES:
        shutil.copyfile(Path(__file__).with_name(name), folder / name)
    port, grpc_port = _ports(port)
    url = f"http://127.0.0.1:{port}"
    # The user's own settings would send the demo's traffic to their store or their backend.
    environment = {
        k: v for k, v in os.environ.items() if not k.startswith(("TRACEGRADE_", "OTEL_", "TRACEPARENT"))
    }
    environment |= {
        "TRACEGRADE_DATA": str(data),
        "OTEL_EXPORTER_OTLP_ENDPOINT": url,
        records.VARIABLE: str(folder / "records.json"),
        "no_proxy": "127.0.0.1,localhost",
        "PYTHONUTF8": "1",
        "COLUMNS": str(min(console.width, 130) - _INDENT),
        "FORCE_COLOR": "1" if console.is_terminal else "",
    }
    command = [
        sys.executable,
        "-m",
        "tracegrade",
        "serve",
        "--port",
        str(port),
        "--grpc-port",
        str(grpc_port),
    ]
    with (folder / "serve.log").open("wb") as log:
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        stage = Stage(folder, console, environment, url, server)
        for _ in stage.waiting("start"):
            with suppress(httpx2.HTTPError):
                stage.api("/api/v1/stats")
                break
        yield stage
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(15)
        server.kill()


def _ports(wanted: int) -> tuple[int, int]:
    """Binding first makes sure that the port is not another server's, which would get the traffic."""
    with (
        socket.create_server(("127.0.0.1", wanted)) as http,
        socket.create_server(("127.0.0.1", 0)) as grpc,
    ):
        return http.getsockname()[1], grpc.getsockname()[1]
