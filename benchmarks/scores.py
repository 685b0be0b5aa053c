"""Scores of shipped configs: each seed's best checkpoint on 20 fresh episodes. It resumes, and skips finished runs.

    python benchmarks/scores.py ppo/hopper td3/halfcheetah --out runs/scores

Other options go to `fit`, such as the --data.dataset that an offline config needs.
"""

import json
import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.score_parts.commands import make_parser, report, train
from benchmarks.score_parts.published import PUBLISHED
from lightning_rl import EnvData, MultiAgentData, load
from lightning_rl.configs import shipped_configs
from lightning_rl.data.run_data import PlayPlan
from lightning_rl.runs.summary import read_summary
from lightning_rl.utils.config_files import read_yaml
from lightning_rl.utils.errors import suggest
from lightning_rl.utils.files import write_text

EPISODES = 20
ENV_SETTINGS = ("env", "env_kwargs", "wrappers", "eval_env", "eval_env_kwargs", "vectorized", "agent_ids")


def score(run: Path) -> dict[str, float] | None:
    """The means over episodes that end at the env's own time limit. None without a policy, or an env to play in."""
    result, steps = run / "score.json", read_summary(run)["steps"]
    if not result.exists() or json.loads(result.read_text())["steps"] != steps:
        settings, agent = read_yaml(run / "config.yaml")["data"]["init_args"], load(run)
        if not (agent.has_policy and settings["env"]):
            return None
        kind = MultiAgentData if "agent_ids" in settings else EnvData
        data = kind(**{name: settings[name] for name in ENV_SETTINGS if name in settings})
        data.test_plan = PlayPlan(EPISODES)
        write_text(result, json.dumps(agent.evaluator.test(data) | {"steps": steps}))
    return json.loads(result.read_text())


def row(config: str, runs: list[Path]) -> str:
    summaries = [read_summary(run) for run in runs]
    counts_steps = "FourRooms" in (summaries[0]["env"] or "")  # where every success returns 1
    values = [means["test/length" if counts_steps else "test/return"] for run in runs if (means := score(run))]
    digits = 0 if max(map(abs, values), default=0) >= 100 else 1
    cells = [
        f"`{config}`",
        f"{statistics.median(values):,.{digits}f}{' steps' if counts_steps else ''}" if values else "none",
        f"{min(values):,.{digits}f} to {max(values):,.{digits}f}" if len(values) > 1 else "",
        str(len(runs)),
        f"{summaries[0]['budget']:,}",
        f"{statistics.median(summary['seconds'] for summary in summaries):,.0f}",
        PUBLISHED.get(config, ""),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = make_parser(__doc__, seeds=3)
    parser.add_argument("configs", nargs="+", help="names that `lightning-rl configs` lists")
    arguments, options = parser.parse_known_args()
    for config in arguments.configs:
        if config not in shipped_configs():
            parser.error(f"There is no shipped config {config!r}.{suggest(config, shipped_configs())}")
    runs = train(arguments.configs, arguments.out, arguments, options)
    print("| Config | Score | Interval | Seeds | Steps | Seconds | Published |\n|---|---|---|---|---|---|---|")
    for config in arguments.configs:
        print(row(config, runs[config]), flush=True)
    if played := [arguments.out / config for config in arguments.configs if score(runs[config][0])]:
        report(played, arguments.out / "report")


if __name__ == "__main__":
    main()
