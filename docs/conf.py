"""Sphinx settings for `make docs`.

The source folder is the repository's root, so that one relative link works both in the repository
and on the site. The reference pages are written from the modules' public names on every build.
"""

import inspect
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import jdbn
from jdbn.data.schema import Schema
from jdbn.many.sweeps.paired import PairedTest

project = html_title = "jdbn"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs", "docs/**", "notebooks", "notebooks/*"]
exclude_patterns = ["**/.*"]

html_theme = "furo"
html_static_path = html_css_files = ["site.css"]
html_copy_source = html_show_copyright = False
myst_heading_anchors = 4
nb_execution_mode = "off"
nb_merge_streams = True

default_role = "literal"  # docstrings put code between single backticks
add_module_names = False
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give shapes, which say more than `ArrayLike`
autosummary_generate = False
napoleon_attr_annotations = False
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

GUIDES = [
    "first-fit",
    "tables",
    "plants",
    "many-models",
    "rbms-and-pls",
    "published-systems",
    "extending",
]
# Users call or override the methods of these classes. Only the library calls those of a config.
WITH_METHODS = {
    *("Data", "FineTuner", "Learner", "Loss", "Model", "Network", "WrapperModel", "Units"),
    *("SeriesLearner", "SeriesModel", "SteppingModel", "Search", "SearchInfo", "Trials"),
    *("SweepResult", "Members", "Runner", "Parts", "EMD", "EEMD", "MEEMD", "RBMStack"),
    *("SelectedModel", "DBNClassifier", "DBNRegressor"),
}
REFERENCE = Path(__file__).parent / "reference"


def members(module: ModuleType) -> dict[str, Any]:
    """The public names of a module: those of `__all__`, or else what it defines."""
    own = [n for n, v in vars(module).items() if getattr(v, "__module__", 0) == module.__name__]
    names = getattr(module, "__all__", [name for name in own if name[0] != "_"])
    lazy = ["plot", "sklearn"] if module is jdbn else []
    return {name: getattr(module, name) for name in sorted([*names, *lazy], key=str.lower)}


def modules() -> list[ModuleType]:
    return [jdbn, *filter(inspect.ismodule, members(jdbn).values())]


def reference_page(module: ModuleType) -> Iterator[str]:
    """The paragraphs of a module's page: its docstring, a summary table, and each name."""
    yield f"{module.__name__}\n{'=' * len(module.__name__)}"
    yield f".. automodule:: {module.__name__}"
    found = {name: value for name, value in members(module).items() if callable(value)}
    names = sorted(found, key=lambda name: inspect.isclass(found[name]))
    yield ".. autosummary::\n   :nosignatures:\n\n" + "\n".join(f"   {name}" for name in names)
    for name in names:
        value = found[name]
        kind = "class" if inspect.isclass(value) else "function"
        if module is not jdbn and getattr(jdbn, name, None) is value:
            yield f".. py:{kind}:: {name}\n\n   The same as :py:obj:`jdbn.{name}`."
        else:
            yield f".. auto{kind}:: {name}" + "\n   :members:" * (name in WITH_METHODS)


def reports_page() -> Iterator[str]:
    """The classes that users get back from a call, but never import."""
    yield "Reports and schemas\n==================="
    yield "Fits and sweeps return these. Their modules are private, so do not import them."
    public = {id(value) for module in modules() for value in members(module).values()}
    for cls in (*jdbn.Info.__subclasses__(), PairedTest, Schema):
        if id(cls) not in public:
            yield f".. currentmodule:: {cls.__module__}"
            yield f".. autoclass:: {cls.__name__}()\n   :members:\n   :exclude-members: migrated"


def write_reference(app: Any) -> None:
    shutil.rmtree(REFERENCE, ignore_errors=True)
    REFERENCE.mkdir()
    pages = {module.__name__: reference_page(module) for module in modules()}
    for name, page in (pages | {"reports": reports_page()}).items():
        (REFERENCE / f"{name}.rst").write_text("\n\n".join(page) + "\n", encoding="utf-8")


def as_rst(app: Any, kind: str, name: str, value: Any, options: Any, lines: list[str]) -> None:
    """Adapt a docstring, which is written for `help`, before napoleon reads it."""
    text = "\n".join(lines)
    text = re.sub(r"(?m)^(\S.*\n\n)(?=    \S)", r"\1.. code-block:: text\n\n", text)  # an equation
    # Napoleon would take the words before a colon for a type, in both of these.
    text = re.sub(r"(?m)^Returns:$", ":returns:", text)
    lines[:] = (f": {text}" if kind == "property" and text else text).split("\n")


def is_foreign(app: Any, kind: str, name: str, *_: Any) -> bool | None:
    """Skip the methods that scikit-learn adds to an estimator."""
    return name.endswith("_request") or None


def toctree(entries: list[str], *options: str) -> str:
    lines = [":glob:", ":maxdepth: 1", *options, "", *entries]
    return "\n```{toctree}\n" + "\n".join(lines) + "\n```\n"


def add_navigation(app: Any, name: str, source: list[str]) -> None:
    """Append the tables of contents, which would be clutter in the Markdown files."""
    if name == root_doc:
        sections = {
            "Guides": [f"docs/{guide}" for guide in GUIDES],
            "Look up": ["docs/results", "docs/reference", "CHANGELOG"],
            "Notebooks": ["notebooks/*"],
        }
        for caption, entries in sections.items():
            source[0] += toctree(entries, ":hidden:", f":caption: {caption}")
    elif name == "docs/reference":
        source[0] += toctree(["reference/*"])


def add_index(app: Any, error: Exception | None) -> None:
    if error is None:
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app: Any) -> None:
    app.connect("builder-inited", write_reference)
    app.connect("autodoc-process-docstring", as_rst, priority=100)
    app.connect("autodoc-skip-member", is_foreign)
    app.connect("source-read", add_navigation)
    app.connect("build-finished", add_index)
