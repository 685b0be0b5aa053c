"""The tables of docs/results.md. Each follows a comment with its name, and is made of the records that name it."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.results.published import PUBLISHED
from benchmarks.results.records import ROOT, USUAL_PROCESSOR, Record, is_current, read_all
from lightning_rl.utils.files import write_text

PAGE = ROOT / "docs/results.md"
USUAL_SEEDS = 3  # the page says so once, and a row names any other
PEERS = {"sb3": "SB3", "sbx": "SBX", "rejax": "Rejax", "td3": "TD3"}

Line = dict[str, str]  # cells by their headings


def number(value: float, like: float = 0) -> str:
    return f"{value:,.0f}" if max(abs(value), like) >= 100 else f"{value:.3g}"


def cell(figure: list[float] | None) -> str:
    """One value; a mean and its deviation; or a middle value and its two ends."""
    match [number(value, like=max(map(abs, figure))) for value in figure] if figure else []:
        case [middle, low, high] if low != high:
            return f"{middle} ({low} to {high})"
        case [mean, deviation]:
            return f"{mean} ± {deviation}"
        case shown:
            return "".join(shown[:1])


def label(record: Record, name: str | None = None) -> str:
    config, _, variant = record["row"].partition(",")
    seeds = len(record["seeds"]) if "seeds" in record else USUAL_SEEDS
    notes = [variant.replace("_", " "), record.get("note"), f"{seeds} seed{'s' * (seeds > 1)}" * (seeds != USUAL_SEEDS)]
    return ", ".join(filter(None, [name or f"`{config}`", *notes])) + "†" * (not is_current(record))


def on_processor(text: str, record: Record) -> str:
    return text if record["processor"] == USUAL_PROCESSOR else f"{text} {record['processor']}"


def speed(record: Record) -> Iterator[Line]:
    def times(ratios: dict[str, float]) -> str:
        return ", ".join(f"{number(ratio)} {PEERS.get(peer, peer)}" for peer, ratio in ratios.items())

    yield {
        "Case": label(record),
        "Steps/s": on_processor(number(record["rate"]) if record["rate"] else "", record),
        "Floor": number(record["floor"]) if record.get("floor") else "",
        "Times the peer": times(record["ratios"]),
        "Eager": "".join(map(number, list(record["eager_ratios"].values())[:1])),
    }


def starting(record: Record) -> Iterator[Line]:
    yield {
        "Seconds": on_processor(label(record, "To the first step"), record),
        "Ours": number(record["seconds"]["compiled"]),
        "SB3": number(record["seconds"]["sb3"]),
        "Then compiling, once": " to ".join(map(number, record["compiling"])),
    }


def scores(record: Record, *, names_measure: bool = False, published: bool = False) -> Iterator[Line]:
    steps = record["steps"]
    budget = f"{steps / 10**6:.3g}M" if steps >= 10**6 else f"{steps / 1000:.3g}k"
    seconds = f"{record['seconds']:,.0f}" if record.get("seconds") else ""
    for index, (measure, found) in enumerate(record["measures"].items()):
        is_first, last, best = index == 0, found.get("last"), found.get("best")
        yield {
            "Run": label(record) if is_first else "″",
            **({"Measure": measure} if names_measure else {}),
            "Steps": budget * is_first,
            "Last": cell(last),
            "Best": cell(best[:1] if best and last else best),
            "CPU s": seconds * is_first,
            **({"Published": PUBLISHED.get(record["row"], "")} if published else {}),
        }


def defaults(record: Record) -> Iterator[Line]:
    name = "Stable-Baselines3" if record["row"].endswith("sb3") else "Ours"
    yield {"Library": label(record, name)} | {each: cell(figure) for each, figure in record["means"].items()}


def verdicts(record: Record) -> Iterator[Line]:
    for logs, counts in record["counts"].items():
        cells = {name: str(counts[name]) for name in ("Right", "Wrong", "Cannot tell")}
        held = f"{counts['held']}/{counts['intervals']}"
        yield {"Logs": logs + "†" * (not is_current(record))} | cells | {"Intervals that held": held}


def faults(record: Record) -> Iterator[Line]:
    counts = {name: str(record.get(name, "")) for name in ("Checks passed", "Stops", "During a save")}
    yield {"Runs": label(record)} | counts


TABLES: dict[str, Callable[[Record], Iterator[Line]]] = {
    "speed": speed,
    "starting": starting,
    "small": scores,
    "larger": partial(scores, published=True),
    **dict.fromkeys(("games", "limits", "offline"), partial(scores, names_measure=True)),
    "defaults": defaults,
    "verdicts": verdicts,
    "faults": faults,
}


def table(name: str, records: list[Record]) -> str:
    """Rows of one task stand together, and rates on a GPU come last."""
    chosen = [record for record in records if record["table"] == name]
    chosen.sort(key=lambda record: (record.get("device", ""), record["row"].rpartition("/")[2].partition(",")[0]))
    lines = [line for record in chosen for line in TABLES[name](record)]
    texts = (re.sub(" +", " ", " | ".join(line.values())).rstrip(" |") for line in lines)  # Markdown pads a short row
    return "\n".join([" | ".join(lines[0]), "|".join(["---"] * len(lines[0])), *texts])


def page_from_data() -> str:
    records, page = read_all(), PAGE.read_text("utf-8")
    return re.sub(r"(<!--(\w+)-->\n\n).+?(?=\n\n)", lambda found: found[1] + table(found[2], records), page, flags=re.S)


def write_page() -> None:
    write_text(PAGE, page_from_data(), keep=False)
