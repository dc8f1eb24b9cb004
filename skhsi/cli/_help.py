"""A command's help, with its options under headings, and those that most runs need first."""

from collections.abc import Sequence
from typing import Any

import click

_MAIN, _OTHER = "Main options", "Other options"
# The options under each heading, by the names of their parameters, in the order of the help.
_SECTIONS = {
    "Targets and covariates": "targets target classes std covariates bounds",
    "The fit": "outliers spatial like like_unit drop_water_bands max_samples",
    "The test": "folds compare_random model stratified",
    "Results": "output probabilities sets predictions figure report",
    "Samples, and a sheet of lab values": (
        "id id_pattern traits traits_id traits_sheet traits_decimal traits_encoding"
    ),
    "Plots, labels and masks": "labels unlabelled min_cover bbox mask min_ndvi crs layer xy",
    "Reading a table": (
        "sheet decimal encoding bands_in band_columns header_row skip_rows skip_columns"
    ),
    "Bands and values": (
        "wavelengths unit fwhm bad_bands scale nodata byte_order white dark model_scale max_gap"
    ),
}


class Command(click.Command):
    """A command whose help starts with the options that ``main`` names."""

    def __init__(self, *arguments: Any, main: Sequence[str] = (), **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.main_options = main

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (own for own in self.get_params(ctx) if isinstance(own, click.Option))
        left = {own.name: record for own in options if (record := own.get_help_record(ctx))}
        sections = {title: names.split() for title, names in _SECTIONS.items()}
        for title, names in {_MAIN: self.main_options, **sections, _OTHER: list(left)}.items():
            if records := [left.pop(name) for name in names if name in left]:
                with formatter.section(title):
                    formatter.write_dl(records)
