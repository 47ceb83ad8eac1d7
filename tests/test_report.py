"""The results page is what the studies' JSON gives."""

import math
import re
from dataclasses import replace

import pytest

pytest.importorskip("bench", reason="the benchmarks are in a checkout, and not in the wheel")

from bench import runs
from bench.harness import all_studies
from bench.report import page, plots
from bench.runs import Run

RUN = Run("toy", [], "2027-01-02", [{"Data": "a", "RMSE": "1"}], ["cpu"], 2, versions={"jax": "9"})


def toy(quick):
    """A summary.

    The protocol.
    """


def render(template, *measured):
    return page.render(template, list(measured), {"toy": toy})


def test_parts_share_a_table_with_one_line_of_sources(tmp_path):
    rows = [{"Data": "b", "Fits": 3, "RMSE": "2"}, {"Data": "a", "Fits": 4, "RMSE": "3"}]
    replace(RUN, arguments=["--data", "b"], rows=rows).save(tmp_path)
    replace(RUN, carried="abc1234", versions={"jdbn": "0.2.1"}, note="Rough.").save(tmp_path)

    assert render("{{method toy}}\n\n{{table toy}}", *runs.load(tmp_path)).splitlines() == [
        "A summary.",
        "The protocol.",
        "",
        "| Data | Fits | RMSE |",
        "| --- | --- | --- |",
        "| a |  | 1 |",
        "| a | 4 | 3 |",
        "| b | 3 | 2 |",
        "",
        "`python -m bench toy`: 2 CPU cores, jdbn 0.2.1, measured at commit abc1234, 2027-01-02. "
        "Rough. `python -m bench toy --data b`: 2 CPU cores, jax 9, 2027-01-02.",
    ]


@pytest.mark.parametrize("change", [{"devices": ["H100"]}, {"rows": [{"Data": "a", "Time": 1}]}])
def test_another_device_or_other_columns_get_their_own_table(change):
    assert render("{{table toy}}", RUN, replace(RUN, **change)).count("| --- | --- |") == 2


def test_an_accelerators_run_does_not_replace_the_cpus(tmp_path):
    measured = [RUN, replace(RUN, devices=["NVIDIA H100"])]
    for run in measured:
        run.save(tmp_path)
    assert runs.load(tmp_path) == measured


def test_a_run_keeps_no_path_and_only_the_versions_that_matter():
    run = Run.here("toy", ["--peers", "/some/python"], [])
    assert run.command == "python -m bench toy --peers PATH"
    assert "jax" in run.versions
    assert "pytest" not in run.versions


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{table toy absent}}", "no JSON for absent"),
        ("{{method toy}}", "no placeholder for toy"),
        ("{{table toy}} {{method absent}}", "method absent"),
        ("{{toy}}", "write 'table' or 'method'"),
    ],
)
def test_a_mismatch_is_named(template, message):
    with pytest.raises(ValueError, match=message):
        render(template, RUN)


@pytest.mark.parametrize("text", ["{", '{"study": "toy"}'])
def test_a_damaged_file_is_named(tmp_path, text):
    (tmp_path / "broken.json").write_text(text)
    with pytest.raises(ValueError, match=r"broken\.json"):
        runs.load(tmp_path)


def test_plots_read_medians_and_durations():
    cells = ["0.3 (0.2 to 0.4)", "5e-05", "12 ms", "250 µs", "7.5 s", 64]
    assert list(map(plots.number, cells)) == pytest.approx([0.3, 5e-5, 0.012, 2.5e-4, 7.5, 64])
    assert all(math.isnan(plots.number(cell)) for cell in ("diverges", "inf", None))


def test_members_are_plotted_for_each_device():
    rows = [{"Work": "CD, jdbn", "Members": n, "Models a second": f"{5 * n}"} for n in (1, 8)]
    cpu = replace(RUN, study="accelerator", rows=rows)
    panels = plots.members([cpu, replace(cpu, devices=["H100"])]).axes
    assert [axes.get_title() for axes in panels] == ["CD, 2 CPU cores", "CD, H100"]
    assert panels[1].lines[0].get_xydata().tolist() == [[1, 5], [8, 40]]


def test_the_committed_page_is_what_the_committed_json_gives(tmp_path):
    measured = runs.load(page.MEASURED)
    text = page.render(page.TEMPLATE.read_text(encoding="utf-8"), measured, all_studies())
    assert page.PAGE.read_text(encoding="utf-8") == text, "run `python -m bench --report`"

    plots.draw(measured, tmp_path)
    shown = set(re.findall(r"\]\((.+?\.png)\)", text))
    assert shown == {path.name for path in tmp_path.iterdir()}
    assert all((page.PAGE.parent / name).is_file() for name in shown)
