"""Every Python sample in the manual runs, top to bottom."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_samples_run_and_links_resolve(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    for link in re.findall(r"\]\((?!https?:)([\w./-]+\.(?:md|png))[#)]", text):
        assert (page.parent / link).is_file()
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(SAMPLE.findall(text)), str(page), "exec"), {"__name__": "manual"})
