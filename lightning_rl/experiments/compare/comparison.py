"""Playing every policy on the same episodes, and writing what came of it."""

import pkgutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from lightning_rl.acting.familiarity import Tally
from lightning_rl.acting.player import PlayPlan
from lightning_rl.agent.agent import Agent
from lightning_rl.data.run_data import RunData
from lightning_rl.envs.layers import follows_run
from lightning_rl.experiments.compare import plots, text
from lightning_rl.experiments.compare.costs import cost_of, episodes_to_tell
from lightning_rl.experiments.compare.entrants import Entrant, find_entrants, shared_env
from lightning_rl.experiments.compare.games import DEALS, CrossTable, cross_table
from lightning_rl.experiments.compare.results import LENGTH, RETURN, Comparison, middle_of
from lightning_rl.experiments.policies import play_episodes
from lightning_rl.experiments.report.limits import limits_table
from lightning_rl.experiments.report.output import csv_text, render, write_files
from lightning_rl.runs.checkpoint import SECTION, find_checkpoint, read_checkpoint
from lightning_rl.runs.episodes import Episode, Episodes
from lightning_rl.runs.folder import RunPaths, read_summary
from lightning_rl.runs.progress import Progress
from lightning_rl.runs.steps import EndlessEpisode, Step
from lightning_rl.spaces.observations import Observations
from lightning_rl.utils.errors import InputError, reworded
from lightning_rl.utils.opening import trusting
from lightning_rl.utils.plain_values import left_out, plain
from lightning_rl.utils.settings import CountOrZero, checked

EPISODES = 30
MANIFEST = ".compare_checksums"
PAGE = "compare.html"


def compare(
    policies: Sequence[Any] | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    data: RunData | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    trust: bool = False,
) -> Comparison | CrossTable:
    """Play the policies on the same episodes, and say which is better. In a game, they play each other.

    Args:
        policies: A list, or a dict by name. Each is a run, a checkpoint, a folder of trials, `module:name`, `random`,
            an agent, or a rule: a function of the observation, or a class with `reset`.
        out: A folder for `compare.html` and the tables. Without it, nothing is written.
        data: Its evaluation env is played in. By default, that of the runs, which must then agree.
        episodes: By default 30, or each of `eval_scenarios` once. Near a cost limit, up to 2,000.
            In a game, 200 from each seat.
        seed: The first episode's. By default `eval_seed`, or else one that no run trained or was evaluated on.
        trust: Let runs that were trained elsewhere import the code that they name.
    """
    with trusting(trust):
        entrants = find_entrants(policies)
        if data is None:
            if (env := shared_env(entrants)) is None:
                raise InputError("None of the policies is a saved run, so give the env as data=EnvData(...).")
            if lacking := [name for name, value in env["init_args"].items() if left_out(value)]:
                raise InputError(
                    f"The runs did not store all of their {lacking[0]}. Give the env as data=EnvData(...)."
                )
            data = pkgutil.resolve_name(env["class_path"])(**env["init_args"])
    return compare_entrants(entrants, data, out, episodes, seed)


def compare_entrants(
    entrants: list[Entrant], data: RunData, out: str | Path | None, episodes: Any, seed: int | None
) -> Comparison | CrossTable:
    count = data.episodes_to_play(episodes, DEALS if data.is_contest else EPISODES)
    usual = Progress().seed_for("test") if data.fixed_seed is None else data.fixed_seed
    first_seed = checked("seed", usual if seed is None else seed, CountOrZero)
    if out is not None and Path(out).exists() and not Path(out).is_dir():
        raise InputError(f"{out} is a file, and compare writes a folder.")
    if data.is_contest:
        crossed = cross_table(entrants, data, count, first_seed)
        if out is not None:
            write_files(Path(out), crossed.files(PAGE), MANIFEST)
        return crossed
    for entrant in entrants:
        _fit_to_env(entrant, data)
    notes = [note for entrant in entrants for note in entrant.notes + _notes_on_runs(entrant, data, first_seed)]
    notes += _follow_one_run(entrants, data)
    agents = [(entrant.name, agent) for entrant in entrants for agent in entrant.agents]
    for _, agent in agents:
        agent.provenance.announce()
    played, tallies = _play_all(agents, data, count, first_seed)
    if data.limits and episodes is None and not data.eval_scenarios:
        first, count = count, episodes_to_tell(data.limits, [each for _, each in played])
        if count != first:
            played, tallies = _play_all(agents, data, count, first_seed)
    # As one table, so that a key which only one policy met counts for all of them.
    table = Episodes.of([episode for _, each in played for episode in each])
    measures = {RETURN: table.since(0)[:, 1], LENGTH: table.since(0)[:, 2]}
    measures |= {f"info/{key}" if key in measures else key: values for key, values in table.info_since(0).items()}
    notes += [f"log_info names {key!r}, but no episode had it." for key in data.log_info if key not in table.is_flag]
    owners = np.array([name for name, _ in played], object)
    values = {
        measure: {entrant.name: column.reshape(-1, count)[owners == entrant.name] for entrant in entrants}
        for measure, column in measures.items()
    }
    comparison = Comparison(values, data.describe_evaluation(), _labels(data, count, first_seed), notes)
    for name, tally in tallies.items():
        if (share := tally.share()) is not None:
            comparison.unfamiliar[name], comparison.unfamiliar_columns[name] = share, tally.columns()
    for name in (entrant.name for entrant in entrants if data.limits):
        totals = {measure: by_policy[name] for measure, by_policy in values.items()}
        comparison.costs[name] = [cost_of(limit, totals) for limit in data.limits]
    if out is not None:
        plan = PlayPlan(count, first_seed, wants_observations=True, only=comparison.typical_episode)
        shown = {entrant.name: _replay(entrant, comparison, data, plan) for entrant in entrants}
        runs = {entrant.name: plain(list(map(str, entrant.paths))) for entrant in entrants}
        observations = {entrant.name: entrant.agents[0].env_observations for entrant in entrants}  # masks may differ
        write_files(Path(out), make_files(comparison, runs, shown, observations), MANIFEST)
    return comparison


def _play_all(
    agents: list[tuple[str, Agent]], data: RunData, count: int, seed: int
) -> tuple[list[tuple[str, list[Episode]]], dict[str, Tally]]:
    played, tallies = [], {name: Tally() for name, _ in agents}
    for name, agent in tqdm(agents, unit="policy", disable=None, leave=False):
        with reworded(EndlessEpisode, f"{name} cannot be scored. "):
            played.append((name, play_episodes(agent, data, count, seed, tallies[name])))
    return played, tallies


def _fit_to_env(entrant: Entrant, data: RunData) -> None:
    for agent in entrant.agents:
        agent.provenance.meet(data)
        data.spaces()  # an env that cannot be made is no fault of the entrant's
        with reworded(InputError, f"{entrant.name} cannot play in {data.evaluation_recipe.name}. "):
            agent.provenance.fit_to_play(data)
        agent.evaluator.require_costs(data, training=False)


def _labels(data: RunData, count: int, seed: int) -> list[str]:
    if data.eval_scenarios:
        scenarios = plain(data.eval_scenarios[:count], arrays=False)
        return [", ".join(f"{key}: {value}" for key, value in each.items()) for each in scenarios]
    return ["of a batch" if data.evaluation_envs(1).is_batched else f"seed {seed + number}" for number in range(count)]


def _notes_on_runs(entrant: Entrant, data: RunData, seed: int) -> list[str]:
    for path in entrant.paths:
        run = RunPaths.around(checkpoint := find_checkpoint(path))
        if (
            not run
            or checkpoint.name != run.best.name
            or (read_summary(run.root, strict=False).get("best") or {}).get("by") != "evaluation"
        ):
            continue
        saved = (read_checkpoint(path)[SECTION]["data"] or {}).get("settings", {})
        scenarios, played = saved.get("eval_scenarios") or [], plain(data.eval_scenarios or [])
        overlap = any(each in played for each in scenarios) if scenarios or played else saved.get("eval_seed") == seed
        if overlap:
            return [
                f"The checkpoint of {entrant.name} was picked as its best on some of these very episodes, which "
                "flatters it. For an unbiased result, compare on other scenarios or with another seed."
            ]
    return []


def _follow_one_run(entrants: list[Entrant], data: RunData) -> list[str]:
    """An env with `follow_run` sets its task by the run's seed and progress. Untrained policies get the first run's."""
    agents = [agent for entrant in entrants for agent in entrant.agents]
    tasks = [(agent.progress.seed, agent.progress.episode_count) for agent in agents if agent.progress.steps]
    for agent in (agent for agent in agents if tasks and not agent.progress.steps):
        agent.progress.seed, agent.progress.episode_count = tasks[0]
    if len(set(tasks)) < 2:
        return []
    with closing(data.evaluation_recipe.make()) as env:
        follows = follows_run(env)
    return follows * [
        "The env changes with a run's seed and progress (it has follow_run). Each run is played in the task that it "
        "had reached, and other policies in the first run's, so their episodes may not be the same."
    ]


def _replay(entrant: Entrant, comparison: Comparison, data: RunData, plan: PlayPlan) -> list[Step]:
    """One episode again, now with its steps. Of several seeds, the one with the median return plays."""
    agent: Agent = entrant.agents[middle_of(comparison.values[RETURN][entrant.name].mean(axis=1))]
    agent.provenance.meet(data)
    envs = data.evaluation_envs(len(comparison.episodes))  # the size of a batch decides its episodes
    with closing(agent.evaluator.play(envs, plan)) as steps:
        return list(steps)


def make_files(
    comparison: Comparison,
    runs: Mapping[str, list[str]],
    shown: Mapping[str, list[Step]],
    observations: Mapping[str, Observations],
) -> dict[str, bytes]:
    """`runs` has the folders of each policy's seeds, and `shown` its steps in the typical episode."""
    returns, lines = comparison.returns, plots.choose_lines(comparison.ranking)
    tables = {
        "returns.csv": csv_text([returns, *zip(*(each.tolist() for each in returns.values()), strict=True)]),
        "differences.csv": csv_text(_differences(comparison)),
        "details.csv": csv_text(_details(comparison, runs)),
    }
    if policies := text.checked(comparison):
        rows = [[each.name, each.score, cost.verdict, *astuple(cost)] for each in policies for cost in each.costs]
        tables["limits.csv"] = csv_text(
            [["policy", "return", "verdict", "cost", "limit", "mean", "low", "high", "episodes"], *rows]
        )
    page = render(
        "compare/page.html",
        comparison=comparison,
        seeds={name: len(comparison.values[RETURN][name]) for name in runs if runs[name]},
        lines=lines,
        gaps=plots.plot_gaps(comparison),
        episode=plots.plot_episode({name: shown[name] for name in lines}, observations, lines),
        limits=limits_table(policies),
        costs=policies and plots.plot_costs(policies, lines),
        text=text,
        plots=plots,
    )
    return {PAGE: page} | {name: table.encode() for name, table in tables.items()}


def _differences(comparison: Comparison) -> Iterator[list[Any]]:
    yield ["measure", "policy", "against", "verdict", "difference", "low", "high", "episodes"]
    for measure in comparison.values:
        for pair in comparison.pairs:
            gap, verdict = comparison.difference(*pair, measure), comparison.verdict(*pair, measure)
            yield [measure, *pair, verdict, gap.mean, *(gap.interval or (None, None)), gap.episodes]


def _details(comparison: Comparison, runs: Mapping[str, list[str]]) -> Iterator[list[Any]]:
    yield ["policy", "run", "episode", "start", *comparison.values]
    for name, folders in runs.items():
        for seed, folder in enumerate(folders or [""]):
            columns = [values[name][seed].tolist() for values in comparison.values.values()]
            for episode, cells in enumerate(zip(comparison.episodes, *columns, strict=True), 1):
                yield [name, folder, episode, *cells]
