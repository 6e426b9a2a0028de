"""`sursa-inbox init`."""

import shlex
from collections.abc import Iterator
from pathlib import Path

import click

from sursa_inbox.errors import InboxError
from sursa_inbox_tools.cli.options import agreed, dry_run_option, yes_option
from sursa_inbox_tools.scaffold.contents import TEMPLATE
from sursa_inbox_tools.scaffold.create import check_empty, project_files, stack_name, write_new
from sursa_inbox_tools.scaffold.embedded import EMBEDDED, PYTEST_INI
from sursa_inbox_tools.scaffold.release import installed_release
from sursa_inbox_tools.scaffold.upgrade import RESOLVE, SAVED, Upgrade, carry_out, plan_upgrade
from sursa_inbox_tools.terminal import say
from sursa_inbox_tools.wording import count


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--upgrade", is_flag=True, help="Bring the project in DIR to this command's version.")
@click.option(
    "--replace-edited",
    is_flag=True,
    help=f"With --upgrade, also replace inbox files that you have edited. Copies go to {SAVED}/.",
)
@dry_run_option
@yes_option
def init(folder: Path, upgrade: bool, replace_edited: bool, dry_run: bool, yes: bool) -> None:
    """Write a project that is ready for `sam build`, with a consumer and its test, into a new or empty DIR.

    --upgrade replaces the inbox's own files, and merges the new template.yaml with your edits. Your
    consumers, requirements.txt, tests and samconfig.toml stay as they are.

    \b
    Examples:
      sursa-inbox init my-inbox
      sursa-inbox init . --upgrade --dry-run
    """
    if upgrade:
        _upgrade(folder, replace_edited=replace_edited, dry_run=dry_run, yes=yes)
    elif replace_edited:
        raise click.UsageError("--replace-edited goes with --upgrade.")
    else:
        _create(folder, dry_run=dry_run)


def _create(folder: Path, *, dry_run: bool) -> None:
    check_empty(folder)
    stack = stack_name(folder)
    files = project_files(installed_release(), stack)
    what = f"{count(len(files), 'file')} to {folder}, for a stack named {stack} (see samconfig.toml)"
    if dry_run:
        agreed(f"This writes {what}.", yes=True, dry_run=True)
        return
    write_new(folder, files)
    say(f"Wrote {what}.\nIts README.md has the next steps. To try it:")
    say(f"  cd {shlex.quote(str(folder))}\n  sursa-inbox dev")


def _upgrade(folder: Path, *, replace_edited: bool, dry_run: bool, yes: bool) -> None:
    upgrade = plan_upgrade(folder, installed_release())
    version = upgrade.release.version
    if not upgrade.needed:
        say(f"{folder} is up to date with {version}.")
        return
    plan = "\n".join(_describe(upgrade))
    if upgrade.edited and not replace_edited:
        say(plan)
        raise InboxError(
            f"Nothing was changed, because it would undo your edits of {', '.join(upgrade.edited)}. "
            f"Add --replace-edited to go on and keep copies in {SAVED}/."
        )
    if not agreed(plan, yes=yes, dry_run=dry_run):
        return
    carry_out(upgrade)
    if upgrade.edited or upgrade.conflicts:
        say(f"Copies of your files as they were are in {folder / SAVED}.")
    if upgrade.conflicts:
        raise InboxError(
            f"All else is upgraded, but {version} changes lines that you have changed too. {RESOLVE}"
        )
    say(f"Upgraded to {version}. Run your tests and `sam validate --lint`, then commit, build and deploy.")


def _describe(upgrade: Upgrade) -> Iterator[str]:
    yield f"From {upgrade.origin.version} to {upgrade.release.version}:"
    if (upgrade.project / EMBEDDED).exists():
        yield f"  remove  {EMBEDDED}/ (the installed package takes its place)"
    for name, content in upgrade.changes.items():
        if name.startswith(f"{EMBEDDED}/") and name not in upgrade.edited:
            continue
        if name == PYTEST_INI:
            yield f"  edit    {name} (to test with the installed package)"
            continue
        action = "remove" if content is None else "replace" if (upgrade.project / name).exists() else "add"
        yield f"  {action:<8}{name}{' (you have edited it)' if name in upgrade.edited else ''}"
    for name in upgrade.kept:
        yield f"  keep    {name} (you have edited it, and this version does not change it)"
    if upgrade.template is not None:
        yield f"  merge   {TEMPLATE}{' (with conflicts, for you to resolve)' if upgrade.conflicts else ''}"
    if new := upgrade.new_resources:
        yield "New resources. The parameters reach them, but an edit that you made to others of their kind does not:"
        yield from (f"  {name} ({kind})" for name, kind in new.items())
