import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from lightning_rl.experiments.report.tables import latex_text
from lightning_rl.utils.errors import InputError
from tests.report.folders import column, report, write_run

AWKWARD = r"[a] $\input{x}$ & 5% #1 ~^_ <b>|--β"


@pytest.fixture(autouse=True)
def _runs(_scratch_folder):
    for seed, score in enumerate([-1, -3]):
        write_run(Path(f"runs/clip=0.1/seed_{seed}"), [score] * 3, seed=seed, model={"clip": 0.1})
    write_run(Path("runs/clip=0.2/seed_0"), [1500] * 3, model={"clip": 0.2})


def test_labels_reach_every_file_as_plain_text():
    labels = ["--label", "runs/clip=0.2", "Wide", "--label", "PPO (clip=0.1)", AWKWARD, "--label", "CartPole-v1", "$P$"]
    tables = report(Path("out"), "runs", *labels, "--ylabel", r"$\alpha$", "--xlabel", "Time")
    assert column(tables["scores"], "method") == ["Wide", AWKWARD]
    texts = [element.text for element in ElementTree.parse("out/CartPole-v1_curves.svg").iterfind(".//{*}text")]
    assert {"$P$", r"$\alpha$", "Time"} <= set(texts)
    assert texts[-2:] == ["Wide", AWKWARD]
    pdf = Path("out/CartPole-v1_curves.pdf").read_bytes()
    assert pdf.startswith(b"%PDF")
    assert b"/Type3" not in pdf
    table = Path("out/CartPole-v1_scores.tex").read_text("utf-8")
    assert r"Wide & 1 & 1,500 & 1,500 \\" in table
    assert rf"{latex_text(AWKWARD)} & 2 & $-$2 $\pm$ 1 & $-$2 \\" in table
    if shutil.which("pdflatex"):
        Path("paper.tex").write_text(
            r"\documentclass{article}\begin{document}\input{out/CartPole-v1_scores}\end{document}"
        )
        subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True, stdin=subprocess.DEVNULL)


def test_latex_gets_no_command_of_the_users():
    assert latex_text("[a] \\b{c} $1 & 5%\n#~^_<--β") == (
        r"{[}a{]} \textbackslash{}b\{c\} \$1 \& 5\%\textbackslash{}n\#\textasciitilde{}\textasciicircum{}\_"
        r"\textless{}-{}-$\beta$"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--label", "PPO", "Ours"], r"The names are: PPO \(clip=0.1\); PPO \(clip=0.2\); CartPole-v1"),
        (["--label", "runs", "Ours"], "several methods on CartPole-v1 the name Ours"),
        (["--label", "runs/clip=0.1", "A", "--label", "PPO (clip=0.1)", "B"], "twice"),
        (["--label", "runs/clip=0.1", " "], "needs a text"),
        (["--width", "800"], "in inches"),
    ],
)
def test_a_mistake_writes_nothing(arguments, message):
    with pytest.raises(InputError, match=message):
        report(Path("out"), "runs", *arguments)
    assert not Path("out").exists()
