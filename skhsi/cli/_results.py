"""Print an evaluation, and write the files that were asked for."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from skhsi._utils.outputs import check_output
from skhsi.campaigns import Evaluation
from skhsi.cli._options import given, option_files
from skhsi.io import write_table
from skhsi.io._tables.writer import check_table_output


def result_paths(options: dict[str, Any]) -> dict[str, Path]:
    """The files that were asked for, by option, if they can be written."""
    paths = given(options, "output", "predictions", "figure", "report")
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise click.UsageError("Two outputs have the same name.")
    for path in paths.values():
        check_output(path)
    return paths


def check_results(paths: dict[str, Path], inputs: list[Path], overwrite: bool) -> None:
    """Refuse, before the work, outputs that could not be written after it."""
    inputs = inputs + option_files()
    for name, path in paths.items():
        if name == "figure":
            from skhsi.plots._report import check_figure_output

            check_figure_output(path, inputs, overwrite)
        elif name == "report":
            from skhsi.plots._report import check_report_output

            check_report_output(path, inputs, overwrite)
        else:
            check_table_output(path, inputs, overwrite)


def write_results(options: dict[str, Any], evaluation: Evaluation) -> None:
    """The scores go to standard output in any case."""
    click.echo(evaluation)
    for name, table in (("output", evaluation.scores), ("predictions", evaluation.predictions)):
        if options[name]:
            write_table(table, options[name], overwrite=options["overwrite"])
    if options["figure"]:
        from skhsi.plots import save_evaluation

        save_evaluation(evaluation, options["figure"], overwrite=options["overwrite"])
    if options["report"]:
        from skhsi.plots import save_report

        run = click.get_current_context()
        noted = replace(evaluation, notes=tuple(run.meta["notes"]))  # Those of the readers too.
        save_report(noted, options["report"], command=run.obj, overwrite=options["overwrite"])
