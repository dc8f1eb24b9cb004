"""Settings of the manual, which `./dev docs` builds without a network."""

import sys
from pathlib import Path

from sphinx_gallery.sorting import ExplicitOrder

import skhsi

here = Path(__file__).resolve().parent
sys.path.insert(0, str(here / "_extensions"))

project = "skhsi"
copyright = "The skhsi developers"
release = skhsi.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "myst_parser",
    "sphinx_gallery.gen_gallery",
    "mathml",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
# Quotes and dashes in the text are mostly Python strings and command options.
smartquotes = False

# The docstrings give the types, with shapes.
autodoc_typehints = "none"
default_role = "literal"
toc_object_entries_show_parents = "hide"
numpydoc_show_class_members = False

examples = [
    "wrong_lab_value",
    "second_instrument",
    "scarce_trait",
    "choosing_samples",
    "trait_map",
    "block_split",
    "sensor_design",
    "second_sensor",
]
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "ignore_pattern": r"(^|[\\/])(demo|leaves)\.py",
    "within_subsection_order": ExplicitOrder([f"plot_{name}.py" for name in examples] + ["*"]),
    "abort_on_example_error": True,
    "capture_repr": (),
    "download_all_examples": False,
    "notebook_extensions": set(),
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_title = "skhsi"
html_math_renderer = "mathml"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_sourcelink = False
html_sidebars = {"index": [], "getting_started": []}
