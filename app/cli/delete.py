import click

from tracegrade.cli.options import Project, project_options
from tracegrade.cli.output import out, print_json
from tracegrade.schemas.errors import NotFound
from tracegrade.store import upkeep


@click.command()
@click.option("--trace", "traces", multiple=True, metavar="ID", help="A whole trace id.")
@click.option("--session", "sessions", multiple=True, metavar="ID", help="A conversation.")
@click.option("--user", "users", multiple=True, metavar="ID", help="Every run of one user.")
@project_options
def command(
    project: Project,
    as_json: bool,
    traces: tuple[str, ...],
    sessions: tuple[str, ...],
    users: tuple[str, ...],
) -> None:
    """Erase traces for good, with their verdicts, labels and places in bad cases."""
    if not (named := [*traces, *sessions, *users]) or not all(named):
        raise click.UsageError("name what to erase with --trace, --session or --user")
    with project.store() as store:
        trace_ids = {trace_id.lower() for trace_id in traces}
        trace_ids.update(*(upkeep.traces_of(store, "session_id", session) for session in sessions))
        trace_ids.update(*(upkeep.traces_of(store, "user_id", user) for user in users))
        erased = upkeep.erase(store, sorted(trace_ids))
    if not erased:
        raise NotFound("the store holds no such trace, conversation or user")
    if as_json:
        print_json({"deleted": erased})
    else:
        out.print(f"Erased {erased:,} trace{'s' * (erased != 1)}.")
