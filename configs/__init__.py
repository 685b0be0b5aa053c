"""The configs that ship with the library, by name: `ppo/cartpole` is `ppo/cartpole.yaml` in this folder."""

from pathlib import Path

from lightning_rl.utils.errors import InputError, suggest

FOLDER = Path(__file__).parent


def shipped_configs() -> dict[str, Path]:
    return {f"{path.parent.name}/{path.stem}": path for path in sorted(FOLDER.glob("*/*.yaml"))}


def find_config(name: str | Path) -> Path:
    """The file at this path, or else the shipped config of this name."""
    if Path(name).is_file():
        return Path(name)
    shipped, short_name = shipped_configs(), str(name).removeprefix("configs/").removesuffix(".yaml")
    if short_name not in shipped:
        hint = suggest(short_name, shipped) or " `lightning-rl configs` lists the shipped ones."
        raise InputError(f"There is no config {str(name)!r}.{hint}")
    return shipped[short_name]
