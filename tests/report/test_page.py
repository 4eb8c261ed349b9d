import os
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from audit.decision.results import judge
from audit.errors import InputError
from audit.report.drift import drift
from audit.report.files import write_report

KINDS = "forest seeds cost reliability calibration risk ood classes confusion training splits matrix"
SHOWN = """() => ({
    overflow: document.documentElement.scrollWidth - innerWidth,
    images: [...document.images].map(image => image.naturalWidth),
    headings: [...document.querySelectorAll("h2")].map(heading => heading.textContent),
    cells: [...document.querySelectorAll("td, li")].map(cell => cell.textContent),
    scripts: document.scripts.length,
})"""


@pytest.mark.skipif(not (shutil.which("chromium") or os.environ.get("CI")), reason="needs chromium")
def test_the_page_opens_alone_with_no_error_and_no_request(awkward, figures, tmp_path):
    results = awkward()
    alone, messages, requests = shutil.copy(results.folder / "report.html", tmp_path), [], []
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("console", lambda message: messages.append(message.text))
        page.on("pageerror", lambda error: messages.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(f"file://{alone}")
        for width in (1400, 375):
            page.set_viewport_size({"width": width, "height": 800})
            shown = page.evaluate(SHOWN)
            assert shown["overflow"] <= 0
        assert page.pdf().startswith(b"%PDF")
    assert not messages and not shown["scripts"]
    assert [url for url in requests if not url.startswith("data:")] == [f"file://{alone}"]
    assert shown["headings"][:2] == ["Verdicts", "Paired differences"]
    classes = [name.replace("\n", "\\n") for name in results.lock.protocol.datasets["d"].classes]
    assert {*results.verdicts["sentence"], *results.notes, *classes, "d: <b>Size</b> tells."} <= {
        *shown["cells"]
    }

    pictures = sorted((results.folder / "figures").glob("*.png"))
    assert len(shown["images"]) == len(pictures) and min(shown["images"]) >= 1000
    assert {path.stem.partition("-")[0] for path in pictures} == set(KINDS.split())
    for path in pictures:
        content = path.with_suffix(".pdf").read_bytes()
        assert content.startswith(b"%PDF") and b"/Type3" not in content and b"CreationDate" not in content


def test_a_post_hoc_verdict_is_marked_wherever_it_stands(make_results, make_protocol, amend):
    results = amend(make_results(), make_protocol(endpoints={"macro_f1": {"margin": 0.9}}))
    write_report(results)
    for name in ("report.html", "tables/verdicts.tex", "tables/differences-d.tex", "tables/candidates-d.tex"):
        row = next(
            line for line in (results.folder / name).read_text().splitlines() if re.search("Bad( &|<)", line)
        )
        assert re.search(r"PASS(</b>)? \(post hoc, was (VETO|INFERIOR)\)", row)


def test_what_an_amendment_dropped_goes_and_a_users_own_files_stay(make_results, make_protocol, amend):
    names = ["Full", "Good", "Bad"]
    folder = make_results(datasets={"d": names, "e": names})
    write_report(judge(folder))
    own = [
        folder / name for name in ("figures/forest-d-final.png", "figures/noise-d.png", "tables/costs.tex")
    ]
    for path in own:
        path.write_text("mine")
    assert (folder / "figures" / "matrix.png").exists() and (folder / "figures" / "ood-e@far.png").exists()
    write_report(amend(folder, make_protocol()))
    left = [path.stem for place in ("figures", "tables") for path in (folder / place).iterdir()]
    assert "forest-d" in left and not [stem for stem in left if re.search("-e(@|$)|matrix", stem)]
    assert all(path.read_text() == "mine" for path in own)
    for name in ("tables/verdicts.tex", "tables/methods.tex", "report.html"):
        assert "Dropped from e: Bad originally had" in (folder / name).read_text()


@pytest.mark.parametrize("name", ["report.html", "tables/verdicts.tex", "tables/methods.tex"])
def test_an_edited_label_is_drift_and_an_uncommitted_file_is_none(make_results, name):
    write_report(results := judge(make_results()))
    path = results.folder / name
    path.write_text(re.sub(r"(?<=[> ])VETO|not amended", "PASS", path.read_text()))
    assert [line.partition(": line")[0] for line in drift(results)] == [str(path)]
    path.unlink()
    assert drift(results) == []


def test_a_composition_that_is_not_the_locks_is_never_shown(awkward):
    results = awkward()
    path = results.folder / "splits.json"
    text = path.read_text()
    path.write_text(text.replace("0" * 64, "1" * 64))
    write_report(results)
    assert "d: its composition is not stored" in (results.folder / "report.html").read_text()
    for damaged in (text.replace("33", "34"), text[:50], ""):
        path.write_text(damaged)
        with pytest.raises(InputError, match=r"splits\.json: damaged"):
            write_report(results)


def test_the_longest_names_give_files_of_their_own(make_results):
    names = ["Full", "Good", "Bad"]
    write_report(results := judge(make_results(datasets={"囊" * 63 + end: names for end in "甲乙"})))
    assert len(list(results.folder.glob("figures/forest-*.png"))) == 2
