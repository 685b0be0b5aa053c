"""The shipped configs for games, each by the measure that suits it. It resumes, and skips what is done.

    python benchmarks/games.py --out runs/games

Other options go to `fit`. The speed is that of a short run of ppo/tic_tac_toe, in CPU time.
"""

import contextlib
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import numpy as np
from lightning import Callback, Trainer
from pettingzoo.classic import tictactoe_v3

from benchmarks.score_parts.commands import make_parser
from examples.connect_four import depth_2, depth_4
from lightning_rl import PPO, MultiAgentData, load
from lightning_rl.acting.exploitability import exploitability
from lightning_rl.acting.matches import SCORE
from lightning_rl.cli.main import main as command
from lightning_rl.configs import FOLDER
from lightning_rl.envs.games.open_spiel import OpenSpielEnv
from lightning_rl.experiments.policies import play_episodes
from lightning_rl.runs.folder import read_summary
from lightning_rl.utils.config_files import read_yaml

DEALS, FIRST_SEED, TIMED_MOVES = 200, 10**6, 100_000


def lost_lines(policy, seat: str, moves: tuple[int, ...] = ()) -> int:
    """The games of tic-tac-toe that go on from these moves and that the seat loses, over every reply to it."""
    env = tictactoe_v3.raw_env()
    env.reset()
    for move in moves:
        env.step(move)
    if any(env.terminations.values()):
        return int(env.rewards[seat] < 0)
    obs = env.observe(env.agent_selection)
    replies = [policy(obs, agent=seat)] if env.agent_selection == seat else obs["action_mask"].nonzero()[0].tolist()
    return sum(lost_lines(policy, seat, (*moves, reply)) for reply in replies)


def measures(game: str, run: Path) -> dict[str, float]:
    agent = load(run)
    if game == "tic_tac_toe":
        return {f"lines lost as {seat}": lost_lines(agent.policy(), seat) for seat in ("player_1", "player_2")}
    if game != "connect_four":
        return {"exploitability": exploitability(OpenSpielEnv(game), agent.policy(), samples=True)}
    found = {}
    for name, search in {"depth 2": depth_2, "depth 4": depth_4}.items():
        games = play_episodes(agent, MultiAgentData(read_summary(run)["env"], eval_opponents=search), DEALS, FIRST_SEED)
        found[f"score against {name}"] = statistics.fmean(each.info[SCORE] for each in games)
    return found


class Race(Callback):
    """After each cycle the bare env makes a few random moves, so that both meet the machine in the same state."""

    def __init__(self) -> None:
        self.env, self.random = tictactoe_v3.env(), np.random.default_rng(0)
        self.training = self.bare = self.moves = 0

    def on_train_start(self, trainer, agent) -> None:
        self.since = time.process_time()

    def on_train_batch_end(self, trainer, agent, *_) -> None:
        started = time.process_time()
        for _ in range(100):
            self.env.reset()
            for _ in self.env.agent_iter():
                obs, _, terminated, truncated, _ = self.env.last()
                legal = obs["action_mask"].nonzero()[0]
                self.env.step(None if terminated or truncated else int(legal[int(self.random.random() * len(legal))]))
                self.moves += not (terminated or truncated)
        self.training, self.since = self.training + started - self.since, time.process_time()
        self.bare += self.since - started


def speeds(out: Path) -> dict[str, float]:
    config, race = read_yaml(FOLDER / "ppo/tic_tac_toe.yaml"), Race()
    agent, settings = PPO(**config["model"]["init_args"]), config["data"]["init_args"] | {"steps": TIMED_MOVES}
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    with contextlib.redirect_stdout(sys.stderr):
        Trainer(accelerator="cpu", default_root_dir=out, callbacks=[race], **quiet).fit(
            agent, MultiAgentData(**settings)
        )
    return {"in training": agent.progress.steps / race.training, "of the bare env": race.moves / race.bare}


def main() -> None:
    tasks = ["tic_tac_toe", "kuhn_poker", "leduc_poker", "connect_four", "speed"]
    parser = make_parser(__doc__, seeds=3)
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=tasks)
    arguments, options = parser.parse_known_args()
    print("| Config | Measure | Median | Each seed | CPU seconds |\n|---|---|---|---|---|")
    for game in (each for each in arguments.tasks if each != "speed"):
        runs = [arguments.out / game / f"seed_{seed}" for seed in arguments.seeds]
        for seed, run in zip(arguments.seeds, runs, strict=True):
            with contextlib.redirect_stdout(sys.stderr):
                command(
                    [
                        "fit",
                        f"--config=ppo/{game}",
                        f"--seed_everything={seed}",
                        f"--out={run}",
                        "--ckpt_path=last",
                        *options,
                    ]
                )
        found, seconds = [measures(game, run) for run in runs], [read_summary(run)["cpu_seconds"] for run in runs]
        for name in found[0]:
            values = [each[name] for each in found]
            cells = f"{statistics.median(values):.3g}", ", ".join(f"{value:.3g}" for value in values)
            print(f"| `ppo/{game}` | {name} | {' | '.join(cells)} | {statistics.median(seconds):,.0f} |", flush=True)
    for name, speed in speeds(arguments.out).items() if "speed" in arguments.tasks else ():
        print(f"| `ppo/tic_tac_toe` | moves a second {name} | {speed:,.0f} | | |")


if __name__ == "__main__":
    main()
