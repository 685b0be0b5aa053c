"""From a search to its best config, and that config's score on seeds and episodes that the search never saw."""

import json
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lightning_rl.experiments.report.settings import env_terms
from lightning_rl.experiments.trials.ranking import Row, write_sheet
from lightning_rl.experiments.trials.scheduling import Runner, TrialSet
from lightning_rl.experiments.trials.trial import MethodConfig
from lightning_rl.experiments.tuning.search import FIRST_SEED, SEARCH, STUDY, UNSCORED, Search
from lightning_rl.experiments.tuning.search_space import Dimension
from lightning_rl.runs.folder import RunPaths
from lightning_rl.utils.config_files import dump_yaml, read_yaml
from lightning_rl.utils.errors import InputError, RunError
from lightning_rl.utils.files import write_text
from lightning_rl.utils.messages import log
from lightning_rl.utils.plain_values import plain

BEST_CONFIG, FINAL = "best.yaml", "final"

SEED_OFFSET = 1_000_000_000  # episodes count up from their first seed, so the search's are far from the config's own
STUDY_KEY = "episodes"


def require_tunable(base: MethodConfig, count: int, seeds: Sequence[int], out: Path) -> None:
    data = base.config["data"]["init_args"]
    if data["env"] is None or not data["eval_episodes"]:
        raise InputError("tune goes by evaluation return, so it needs a --data.env and --data.eval_episodes above 0.")
    if used := [seed for seed in seeds if FIRST_SEED <= seed < FIRST_SEED + count]:
        raise InputError(f"The seed {used[0]} is not fresh: the search uses those from {FIRST_SEED} up.")
    paths = RunPaths(out)
    outputs = (paths.config, out / BEST_CONFIG, paths.summary, paths.trials, out / SEARCH, out / FINAL)
    for path in () if (out / STUDY).exists() else outputs:
        if path.exists():
            raise InputError(f"{out} holds a {path.name} that no search wrote. Choose another --out.")


def one_evaluation_env(base: MethodConfig, space: list[Dimension]) -> dict[str, Any]:
    """Options that keep the evaluation env as it is, where trials train with other arguments of the env."""
    searches_env = any(each.option.startswith("data.env_kwargs") for each in space)
    is_open = base.config["data"]["init_args"].get("eval_env_kwargs", {}) is None  # offline data has no such setting
    kept = dump_yaml(base.written["env_kwargs"] or {}, one_line=True)
    return {"data.eval_env_kwargs": kept} if searches_env and is_open else {}


def require_same_env(base: MethodConfig, tried: MethodConfig) -> None:
    if env_terms(base.config, evaluation=True) != env_terms(tried.config, evaluation=True):
        raise InputError(
            "it changes the env that trials are scored in, or its limits, so the easiest would win. "
            "Fix it for the search, or try its values with `trials --vary`."
        )


def tune(search: Search, count: int, seeds: Sequence[int], runner: Runner) -> dict[str, Any]:
    """Returns what it writes to summary.json."""
    paths, episodes = RunPaths(search.out), choose_episodes(search)
    try:
        search.run(count, runner, episodes.to_rank)
    finally:
        if rows := search.rows():
            write_sheet(paths.trials, [_flat(row, search) for row in rows])
    best = rows[0]
    if best["status"] != "complete":
        raise RunError(f"No trial completed. {best['trial']} failed: {best['error']}")
    if best.get("limits") == "over":
        raise RunError(f"No trial kept the cost limits. {best['trial']} came nearest: {best['costs']}.")
    method = search.make_method(best["settings"])
    _write_best(search, {"seed_everything": seeds[0]} | method.config)

    # The best of many scores owes something to luck, so it is not the one to report.
    log.info(f"Scoring the settings of {best['trial']} on fresh seeds.")
    final = TrialSet(
        {"": search.make_method(best["settings"] | episodes.to_score)}, seeds, search.out / FINAL / best["trial"]
    )
    finished = final.run(runner)
    if final.failures:
        raise RunError(f"{len(final.failures)} of {len(seeds)} fresh seeds failed. The same command retries them.")
    fresh = {row["seed"]: row for row in finished if row["seed"] in seeds}
    scores = {seed: row["score" if search.has_limits else "last_evaluation"] for seed, row in fresh.items()}
    for seed in (seed for seed, score in scores.items() if score is None):
        raise RunError(f"The fresh seed {seed} failed: {UNSCORED}.")
    complete = [row for row in rows if row["status"] == "complete"]
    summary = {
        "best_trial": best["trial"],
        "settings": best["settings"],
        "search_score": best["score"],
        "tied_trials": [row["trial"] for row in complete[1:] if _standing(row) == _standing(best)],
        "complete_trials": len(complete),
        "fresh_scores": {seed: scores[seed] for seed in seeds},
        "mean": statistics.mean(scores.values()),
        "std": statistics.stdev(scores.values()) if len(scores) > 1 else None,
    }
    if search.has_limits:
        summary["fresh_limits"] = {
            seed: {name: fresh[seed].get(name) for name in ("limits", "costs")} for seed in seeds
        }
    write_text(paths.summary, json.dumps(summary, indent=2) + "\n")
    return summary


def _standing(row: Row) -> tuple[Any, ...]:
    return row["shortfall"], row["score"]


def _flat(row: Row, search: Search) -> Row:
    values = {each.option: row["settings"].get(each.option) for each in search.space}
    cells = {option: json.dumps(value) if isinstance(value, list | dict) else value for option, value in values.items()}
    return (
        {name: row[name] for name in ("trial", "status", "score", "limits", "costs") if name in row}
        | cells
        | {"error": row["error"]}
    )


def _write_best(search: Search, config: dict[str, Any]) -> None:
    path = search.out / BEST_CONFIG
    if path.exists() and plain(read_yaml(path)) not in (config, search.study.user_attrs.get("best.yaml")):
        raise InputError(f"{path} was edited, and would be replaced. Move it, then repeat the command.")
    if not path.exists() or plain(read_yaml(path)) != config:
        write_text(path, dump_yaml(config))
    search.study.set_user_attr("best.yaml", config)


class EpisodeSplit(NamedTuple):
    """Each is options of `fit`."""

    to_rank: dict[str, Any]
    to_score: dict[str, Any]


def choose_episodes(search: Search) -> EpisodeSplit:
    """The study notes that it chose, so that all its trials stay comparable."""
    study, data = search.study, search.base.config["data"]["init_args"]
    if STUDY_KEY not in study.user_attrs:
        if study.trials:
            log.warning(
                "This study evaluated each trial on episodes of its own, and goes on so. "
                "One in a new --out ranks all its trials on the same episodes."
            )
            return EpisodeSplit({}, {})
        study.set_user_attr(STUDY_KEY, True)
    if count := len(data["eval_scenarios"] or ()):
        log.info(
            f"Trials are ranked on every second one of the {count} scenarios, and the winner is scored on the others."
            if count > 1
            else "With one scenario, the winner is scored on the one that chose it, and only its seed differs."
        )
    return _split(data["eval_seed"] or 0, search.base.written["eval_scenarios"] or [])


def _split(seed: int, scenarios: list[Any]) -> EpisodeSplit:
    to_rank: dict[str, Any] = {"data.eval_seed": (seed + SEED_OFFSET) % 2**31}
    if len(scenarios) < 2:
        return EpisodeSplit(to_rank, {})
    # A scenario may leave nothing to chance, and then another seed would not make it another episode.
    halves = [{"data.eval_scenarios": dump_yaml(scenarios[first::2], one_line=True)} for first in (0, 1)]
    return EpisodeSplit(to_rank | halves[0], halves[1])
