"""Times every command on generated data, from the shell and from a Python that has loaded its libraries.

python benchmarks/commands.py {table,images} SAMPLES [--through shell python]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import audit

MODELS = {
    "table": "{A: {model: lightgbm}, B: {model: logistic}}",
    "images": "{A: {model: small_cnn}, B: {model: small_cnn, hidden: 32}}",
}
PROTOCOL = """\
seeds: 2
datasets: {d: {manifest: d.csv}}
training: {image_size: 32, epochs: 1, batch_size: 64}
reference: A
candidates: """


def table(folder: Path, count: int) -> tuple[Path, Path]:
    """30 numbers and a category. Returns it, and a hundredth of it to explain."""
    generator = np.random.default_rng(0)
    rows = pd.DataFrame(generator.normal(size=(count, 30)).round(4)).add_prefix("x")
    score = rows["x0"] * rows["x1"] + rows["x2"] + generator.normal(size=count)
    rows = rows.assign(ward=generator.choice(list("abcde"), count), label=np.where(score > 0, "ill", "well"))
    rows.to_csv(folder / "data.csv", index=False)
    rows.head(count // 100).to_csv(folder / "few.csv", index=False)
    return folder / "data.csv", folder / "few.csv"


def images(folder: Path, count: int) -> tuple[Path, Path]:
    """Textured 128 px JPEGs of three classes. Returns their folder, and one of them to explain."""
    generator = np.random.default_rng(0)
    for number in range(count):
        coarse = Image.fromarray(generator.integers(0, 200, (8 + 4 * (number % 3),) * 2, np.uint8))
        (path := folder / "data" / "abc"[number % 3] / f"{number}.jpg").parent.mkdir(
            parents=True, exist_ok=True
        )
        coarse.resize((128, 128), Image.Resampling.BICUBIC).save(path)
    return folder / "data", path


def steps(data: Path, few: Path) -> dict[str, tuple[list[str | Path], Callable[[], object]]]:
    """Each command's arguments, and the same as a call."""
    done, flags, of = "reports/p", ["--candidate", "A", "-o"], {"candidate": "A"}
    return {
        "init": ([data], lambda: audit.init(data)),
        "split": ([data, "-o", "d.csv"], lambda: audit.split(data, "d.csv")),
        "check": (["d.csv"], lambda: audit.check("d.csv")),
        "plan": (["p.yaml"], lambda: audit.plan("p.yaml")),
        "run": (["p.yaml"], lambda: audit.run("p.yaml", quiet=True)),
        "decide": ([done], lambda: audit.decide(done)),
        "predict": ([done, data, *flags, "o.csv"], lambda: audit.predict(done, data, **of, output="o.csv")),
        "explain": ([done, few, *flags, "o"], lambda: audit.explain(done, few, **of, output="o")),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=MODELS)
    parser.add_argument("samples", type=int)
    parser.add_argument("--through", nargs="+", choices=["shell", "python"], default=["shell", "python"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as place:
        made = {"table": table, "images": images}[arguments.kind](Path(place), arguments.samples)
        for through in arguments.through:
            (work := Path(place, through)).mkdir()
            os.chdir(work)
            os.environ["AUDIT_CACHE_DIR"] = str(work / "cache")
            Path("p.yaml").write_text(PROTOCOL + MODELS[arguments.kind])
            for name, (words, call) in steps(*made).items():
                getattr(audit, name)  # imports it
                start = time.perf_counter()
                if through == "python":
                    call()
                else:
                    subprocess.run(
                        [sys.executable, "-m", "audit", name, *words], check=True, capture_output=True
                    )
                print(f"{through:6} {name:7} {time.perf_counter() - start:6.1f} s", flush=True)
