"""python -m benchmarks SUBJECT [ARGUMENT ...]

Each folder with a __main__.py is a subject. Its __init__.py says in one line what it measures.
"""

import ast
import sys
from importlib import import_module
from pathlib import Path


def subjects() -> dict[str, str]:
    """Each subject's line, read without importing it."""
    folders = sorted(path.parent for path in Path(__file__).parent.glob("*/__main__.py"))
    lines = (ast.get_docstring(ast.parse((folder / "__init__.py").read_text("utf-8"))) or "" for folder in folders)
    return {folder.name: line.partition("\n")[0] for folder, line in zip(folders, lines, strict=True)}


def run(subject: str, arguments: list[str]) -> None:
    from lightning_rl.utils.errors import LightningRLError

    try:
        import_module(f"benchmarks.{subject}.__main__").main(arguments)
    except LightningRLError as error:
        sys.exit(f"error: {error}")


def main(arguments: list[str]) -> None:
    known = subjects()
    subject, *rest = arguments or ["--help"]
    if subject in known:
        sys.argv[0] = f"benchmarks {subject}"  # for the subject's usage line
        run(subject, rest)
        return
    listing = "\n".join(f"  {name:12}{line}" for name, line in known.items())
    usage = f"usage: python -m benchmarks SUBJECT [--help] ...\n\n{listing}"
    if subject not in ("-h", "--help"):
        sys.exit(f"There is no subject {subject!r}.\n{usage}")
    print(usage)


if __name__ == "__main__":
    main(sys.argv[1:])
