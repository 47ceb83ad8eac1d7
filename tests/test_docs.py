"""Every Python sample in the manual runs, top to bottom, and every public name is documented."""

import inspect
import re
from pathlib import Path

import pytest

import jdbn

ROOT = Path(__file__).parent.parent
SAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_samples_run_and_links_resolve(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    for link in re.findall(r"\]\((?!https?:)([\w./-]+\.(?:md|png|ipynb))[#)]", text):
        assert (page.parent / link).is_file()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    exec(compile("\n".join(SAMPLE.findall(text)), str(page), "exec"), {"__name__": "manual"})


def public(module):
    """Each public name and its value: those of `__all__`, or else what the module defines."""
    own = [n for n, v in vars(module).items() if getattr(v, "__module__", 0) == module.__name__]
    lazy = ["plot", "sklearn"] if module is jdbn else []
    for name in [*getattr(module, "__all__", [n for n in own if n[0] != "_"]), *lazy]:
        value = getattr(module, name)
        yield f"{module.__name__}.{name}", value
        if inspect.ismodule(value):
            yield from public(value)


def test_every_public_name_has_a_docstring():
    # A dataclass with none gets its signature as one.
    bare = [
        name
        for name, value in public(jdbn)
        if not value.__doc__ or re.match(rf"{name.rpartition('.')[2]}\(", value.__doc__)
    ]
    assert bare == []


def test_the_api_page_lists_exactly_the_public_names():
    listed, module = set(), None
    for line in (ROOT / "docs/api.md").read_text(encoding="utf-8").splitlines():
        if heading := re.match(r"## `([\w.]+)`", line):
            listed.add(module := heading[1])
        elif entry := re.match(r"\| `(\w+)` \| \S", line):
            listed.add(f"{module}.{entry[1]}")
    assert listed == {"jdbn", *dict(public(jdbn))}
