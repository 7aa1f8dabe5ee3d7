"""Writes commands.md from each command's --help."""

from collections.abc import Iterator
from pathlib import Path

import click

from tracegrade.cli import main

SHARED = ("data", "clickhouse", "config", "as_json")
INTRO = """# Commands

Generated from `--help` by `make generate`.

| Option | Variable | Meaning |
| --- | --- | --- |
| `--json` | `TRACEGRADE_JSON` | One JSON document on stdout, `{"error": ...}` on failure. |
| `--data DIR` | `TRACEGRADE_DATA` | The embedded store. Default: `./.tracegrade`. |
| `--clickhouse URL` | `TRACEGRADE_CLICKHOUSE` | A server: `http://user:password@host:8123/database`. |
| `--config FILE` | `TRACEGRADE_CONFIG` | Default: `./tracegrade.yaml`, else that of the running `serve`. |

These four are left out below.
Exit status: 0 fine, 1 a gate failed, 2 bad usage or input, 3 could not evaluate.
"""


def sections(command: click.Command, name: str, parent: click.Context | None = None) -> Iterator[str]:
    context = click.Context(
        command, parent, info_name=name, **command.context_settings | {"terminal_width": 100}
    )
    is_group = isinstance(command, click.Group)
    if not is_group or command.invoke_without_command:
        own = [param for param in command.params if param.name not in SHARED]
        shown = click.Command(name, params=own, help=command.help, add_help_option=False)
        title = context.command_path.removeprefix("tracegrade ")
        yield f"\n## {title}\n\n```text\n{shown.get_help(context)}\n```\n"
    for child in command.list_commands(context) if is_group else ():
        yield from sections(command.get_command(context, child), child, context)


def page() -> str:
    return INTRO + "".join(sections(main, "tracegrade"))


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")
