"""Which episodes a search ranks its trials on, and which others the winner is scored on."""

from typing import Any, NamedTuple

from lightning_rl.experiments.tuning.search import Search
from lightning_rl.utils.config_files import dump_yaml
from lightning_rl.utils.messages import log

SEED_OFFSET = 1_000_000_000  # episodes count up from their first seed, so the search's are far from the config's own
STUDY_KEY = "episodes"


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
