"""`sgalign demo`, the folder that it leaves, and `sgalign report` on its runs."""

import shlex
import shutil

import pytest

from sgalign import InputError
from sgalign.cli import main
from sgalign.cli.demo import NEXT_COMMANDS, PAGES
from sgalign.report.folder import regenerating


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    with pytest.raises(SystemExit, match="0"):
        main(["demo", "--out", str(out)])
    return out


@pytest.fixture
def inside(made, tmp_path, monkeypatch):
    """Work in a copy of the demo's folder."""
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "copy"))
    return tmp_path / "copy"


def test_a_second_run_works_and_leaves_other_files_alone(inside, cli):
    (inside / "scenes" / "mine.ply").write_text("mine")
    again = cli("demo", "--out", ".")
    assert again.code == 0
    assert all(word in again.out for word in ("synthetic", "mm from the truth", "geometric", "position", "label"))
    assert (inside / "scenes" / "mine.ply").read_text() == "mine"


def test_every_suggested_command_works(inside, cli):
    for line in NEXT_COMMANDS:
        result = cli(*shlex.split(line)[1:])
        assert result.code == 0, (line, result.err)


@pytest.mark.parametrize("name", PAGES)
def test_every_page_opens_and_is_marked_synthetic(made, show, name):
    page = show((made / name).read_text(encoding="utf-8"))
    assert page.locator("header .synthetic").is_visible()
    assert page.locator("[data-drawn]").count() >= 2


def test_report_can_be_rewritten_inside_a_run_but_never_over_its_files(inside, cli):
    summary = (inside / "runs/label/summary.json").read_bytes()
    assert [cli("report", "runs/label", "--out", "runs/label/page.html").code for _ in range(2)] == [0, 0]
    assert cli("report", "runs/label", "--out", "runs/label/summary.json").code == 2
    assert (inside / "runs/label/summary.json").read_bytes() == summary


def test_report_names_a_folder_that_is_no_run(inside, cli):
    result = cli("report", "runs/label", "bench", "--out", "page.html")
    assert (result.code, len(result.err.splitlines())) == (2, 1)
    assert "bench" in result.err
    assert not (inside / "page.html").exists()


def generate(out, **files):
    with regenerating(out) as folder:
        for name, text in files.items():
            (folder / name).write_text(text)


def test_generated_files_are_replaced(tmp_path):
    generate(tmp_path, a="first")
    generate(tmp_path, a="second")
    assert (tmp_path / "a").read_text() == "second"


@pytest.mark.parametrize("name", ["a", "b"], ids=["edited", "the user's own"])
def test_a_users_file_in_the_way_stops_everything(tmp_path, name):
    generate(tmp_path, a="first", c="first")
    (tmp_path / name).write_text("precious")
    with pytest.raises(InputError, match=f"{name}: is yours"):
        generate(tmp_path, a="second", b="second", c="second")
    assert [(tmp_path / kept).read_text() for kept in (name, "c")] == ["precious", "first"]
