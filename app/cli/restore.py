from pathlib import Path

import click

from tracegrade.cli.options import Project, project_options
from tracegrade.cli.output import out, print_json
from tracegrade.store import upkeep


@click.command()
@click.argument("folder", type=click.Path(path_type=Path, exists=True, file_okay=False))
@project_options
def command(project: Project, as_json: bool, folder: Path) -> None:
    """Read a backup into an empty store, embedded or on a server."""
    with project.store() as store:
        rows = upkeep.restore(store, folder)
    if as_json:
        print_json({"rows": rows})
    else:
        out.print(f"Restored {rows['runs']:,} runs and {rows['records']:,} records.")
