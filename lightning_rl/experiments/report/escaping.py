"""Keeping users' names as plain text, in a report's sheets and LaTeX."""

import math
import re
from typing import Any

from lightning_rl.utils.messages import printable, spreadsheet_text

_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau upsilon "
    "varphi chi psi omega"
)
_CAPITALS = "A B Gamma Delta E Z H Theta I K Lambda M N Xi O Pi P - Sigma T Upsilon Phi X Psi Omega"
# What names in a paper are likely to hold, and pdfLaTeX does not know.
_SYMBOLS = {
    **{chr(code): name for code, name in enumerate(_GREEK.split(), ord("α"))},
    **{chr(code): name for code, name in enumerate(_CAPITALS.split(), ord("Α"))},
    **{"ϵ": "epsilon", "ϕ": "phi", "≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∞": "infty", "−": "-"},
}
_LATEX = str.maketrans(
    {symbol: f"$\\{name}$" if len(name) > 1 else f"${name}$" for symbol, name in _SYMBOLS.items()}
    | {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # at a row's start they would belong to the `\\` before
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "`": r"\textasciigrave{}", '"': r"\texttt{\char34}"}
)


def latex_text(text: str) -> str:
    return re.sub(r"([-',])(?=\1)", r"\1{}", printable(text).translate(_LATEX))  # a pair would merge into one sign


def spreadsheet_cell(value: Any) -> Any:
    if isinstance(value, str):
        return spreadsheet_text(value)
    if isinstance(value, float):
        return None if math.isnan(value) else float(f"{value:.10g}")
    return value
