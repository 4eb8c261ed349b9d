import os
import re
import shutil
import subprocess

import pytest

from audit.decision.results import judge
from audit.protocol.resolved import Search
from audit.report.latex import files

DOCUMENT = r"""\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}
%s
\end{document}"""


@pytest.mark.skipif(not (shutil.which("pdflatex") or os.environ.get("CI")), reason="needs pdflatex")
def test_the_tables_compile_and_fit_their_pages(awkward, make_results, tmp_path):
    many = {"Full": 2, **{f"Model {number}": 2 for number in range(19)}}
    large = judge(make_results(many, seeds=range(2), classes=[f"class_{number}" for number in range(40)]))
    texts = [path.read_text() for path in sorted(awkward().folder.glob("tables/*.tex"))]
    texts += [text.replace("{tab:", "{large:") for text in files(large, {}).values()]
    (tmp_path / "paper.tex").write_text(DOCUMENT % "\n\\clearpage\n".join(texts))
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert "Float too large" not in done.stdout and "multiply defined" not in done.stdout
    text = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=tmp_path, text=True)
    assert "<script>alert(1)</script>" in text and "[a]\\b--c *β*" in text and "50% & #" in text
    assert all(f"Model {number} " in text for number in range(19))


def test_the_table_of_differences_has_the_rounded_decisions(make_results):
    results = judge(make_results())
    lines = [line for line in files(results, {})["differences-d"].splitlines() if " & " in line][1:]
    for line, row in zip(lines, results.decisions.itertuples(), strict=True):
        cells = line.removesuffix(r" \\").replace("\\_", "_").replace("$", "").split(" & ")
        assert (cells[0], cells[1], cells[-1]) == (row.candidate, row.endpoint, row.label)
        numbers = [float(each) for each in (cells[2], *cells[3].strip("[]").split(","), cells[4])]
        assert numbers == pytest.approx([row.mean, row.lower, row.upper, row.threshold], abs=5e-5)


def test_the_methods_paragraph_follows_the_lock(make_results, make_protocol, amend):
    plain = files(judge(make_results()), {})["methods"]
    for words in (
        "We compared Good and Bad with the reference Full",
        "was not amended",
        "100 training, 20 validation, 120 calibration and 300 test samples",
        "up to 30 epochs, batches of 16, class-balanced sampling",
        r"paired over 3 seeds, and given two-sided t intervals at 90\% confidence.",
        r"0.01 in macro\_f1 and 0.02 in ts\_nll",
        r"a loss of 0.03 in ood\_auroc:far",
    ):
        assert words in plain
    assert "stayed within" not in plain  # nothing is claimed of a split whose composition is unknown

    design = {"seeds": range(4), "looks": [2, 4], "folds": 2, "overrides": {"Good": {"epochs": 40}}}
    results = amend(make_results(**design), make_protocol(**design, correction="bonferroni"))
    for words in ("amended once", "post hoc", "looks at 2 and 4", "Nadeau", "6 comparisons", "epochs 40"):
        assert words in files(results, {})["methods"] and words not in plain


def test_the_paragraph_gives_what_tuning_chose_and_admits_missing_trials(make_results):
    def relock(protocol):
        search = Search(budget=2, metric="nll", over={"head_lr": [0.01, 0.03]})
        tuned = {name: each.model_copy(update={"tune": search}) for name, each in protocol.candidates.items()}
        return protocol.model_copy(update={"candidates": tuned})

    def edit(key, predictions, outcome):
        outcome["tuned"] = {"head_lr": 0.03}
        return key[1:3] != ("Bad", 0)

    text = files(judge(make_results(relock=relock, edit=edit)), {})["methods"]
    assert "which chose head\\_lr 0.03" in text and "head learning rate" not in text
    assert "incomplete: trials of Bad" in text


def test_a_label_stays_with_its_value_and_a_blocked_one_has_its_reason(make_results):
    endpoints = {"params": {"margin": 0}, "nll": {"margin": 0.02}}
    folder = make_results(endpoints=endpoints, edit=lambda key, rows, outcome: outcome.update(cost={}))
    found = files(judge(folder), {})
    assert re.search(r"Good & \$[^&]*\$ & n/a INCONCLUSIVE & \$[^&]*\$ PASS", found["candidates-d"])
    assert "INCONCLUSIVE (1)" in found["differences-d"] and "(1) Not judged: " in found["differences-d"]
    assert "does mean superiority" in found["verdicts"]
    vetoes = files(judge(make_results(endpoints={"nll": {"veto": 0.02}})), {})
    assert "neither non-inferiority nor safety" in vetoes["verdicts"]
