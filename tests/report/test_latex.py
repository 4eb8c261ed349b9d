import os
import shutil
import subprocess

import pytest

from audit.decision.results import judge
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
        "up to 30 epochs in class-balanced batches of 16",
        r"paired over 3 seeds, and given two-sided 90\% t intervals.",
        r"0.01 in macro\_f1 and 0.02 in ts\_nll",
        r"a loss of 0.03 in ood\_auroc:far",
    ):
        assert words in plain
    assert "stayed within" not in plain  # nothing is claimed of a split whose composition is unknown

    design = {"seeds": range(4), "looks": [2, 4], "folds": 2, "overrides": {"Good": {"epochs": 40}}}
    results = amend(make_results(**design), make_protocol(**design, correction="bonferroni"))
    for words in ("amended once", "post hoc", "looks at 2 and 4", "Nadeau", "6 comparisons", "epochs (40)"):
        assert words in files(results, {})["methods"] and words not in plain
