"""Print an evaluation, and write the files that were asked for."""

from pathlib import Path
from typing import Any

import click

from skhsi._utils.outputs import check_output
from skhsi.campaigns import Evaluation
from skhsi.cli._options import given, option_files
from skhsi.io import write_table
from skhsi.io._tables.writer import check_table_name


def check_results(options: dict[str, Any], inputs: list[Path]) -> None:
    """Refuse, before the work, outputs that could not be written after it."""
    paths = given(options, "output", "predictions", "figure")
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise click.UsageError("Two outputs have the same name.")
    for name, path in paths.items():
        check_output(path, inputs + option_files())
        if name == "figure":
            from skhsi.plots._evaluation import check_figure_name

            check_figure_name(path)
        else:
            check_table_name(path)


def write_results(options: dict[str, Any], evaluation: Evaluation) -> None:
    """The scores go to standard output in any case."""
    click.echo(evaluation)
    for name, table in (("output", evaluation.scores), ("predictions", evaluation.predictions)):
        if options[name]:
            write_table(table, options[name])
    if options["figure"]:
        from skhsi.plots import save_evaluation

        save_evaluation(evaluation, options["figure"])
