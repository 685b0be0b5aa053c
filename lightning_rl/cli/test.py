"""`lightning-rl test`."""

import statistics
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from lightning.pytorch.cli import LightningArgumentParser

from lightning_rl.acting.player import PlayPlan
from lightning_rl.agent.agent import Agent
from lightning_rl.cli.parsing import as_config, option_value
from lightning_rl.cli.play_command import EnvCommand, PlayingCommand
from lightning_rl.data.mixed_log import READING_SETTINGS
from lightning_rl.envs.display import Film, Window
from lightning_rl.envs.games.group import GameGroup
from lightning_rl.experiments.compare.games import results_by_seat
from lightning_rl.experiments.trace import Trace
from lightning_rl.runs.checkpoint import SECTION, find_checkpoint
from lightning_rl.runs.limits import Shortfall
from lightning_rl.runs.opening import open_checkpoint, require_trusted_data
from lightning_rl.runs.steps import Step, finished_episodes
from lightning_rl.training.limit_checks import SPARE_STEPS
from lightning_rl.utils.errors import InputError, RunError
from lightning_rl.utils.files import require_new
from lightning_rl.utils.messages import printable
from lightning_rl.utils.settings import Count, Positive, checked

DATASET_SETTINGS = (*READING_SETTINGS, "action_range", "subsample", "held_out")


class DrawModel(EnvCommand):
    """Draw a model that has no policy with the callbacks in `--trainer.callbacks`."""

    name = "test"

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--ckpt_path", type=str, help="A checkpoint, or a run folder for its best one.")


def draw_model(arguments: list[str]) -> bool:
    """False, with nothing done, unless the arguments name callbacks and such a model."""
    run = option_value(arguments, "--ckpt_path")
    if run is None or not any(word.startswith("--trainer.callbacks") for word in arguments):
        return False
    checkpoint = open_checkpoint(run)
    model = Agent.from_checkpoint(checkpoint)
    if model.has_policy:
        return False
    model.provenance.loaded_from, saved = find_checkpoint(run), (checkpoint[SECTION]["data"] or {}).get("settings", {})
    settings = {name: saved[name] for name in DATASET_SETTINGS if name in saved} | {"eval_episodes": 0}
    require_trusted_data(run, checkpoint[SECTION], settings)
    command = DrawModel([*as_config({"data": {"class_path": "OfflineData", "init_args": settings}}), *arguments], None)
    command.trainer.test(model, command.datamodule, verbose=False)
    return True


class Test(PlayingCommand):
    """Play episodes and print their returns. The env is the run's own, unless `--data.*` options say otherwise."""

    name = "test"

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        super().add_arguments_to_parser(parser)
        parser.add_argument("--render", action="store_true", help="Watch in a window.")
        parser.add_argument("--gif", type=str | None, help="Write a GIF to this file. It needs no display.")
        parser.add_argument("--gif_episodes", type=int, default=1, help="Episodes in the GIF.")
        parser.add_argument("--stride", type=int, default=2, help="Steps between the GIF's frames.")
        parser.add_argument("--fps", type=float | None, help="Frames a second. By default, the env's real speed.")
        parser.add_argument("--trace", type=str | None, help="Write a row for each step to this CSV file.")

    def test(self) -> None:
        config, data = self.config, self.datamodule
        self.stride = checked("stride", config.stride, Count)
        self.filmed = checked("gif_episodes", config.gif_episodes, Count)
        fps = checked("fps", config.fps, Positive | None)
        if config.gif and (Path(config.gif).suffix.lower() != ".gif" or Path(config.gif).is_dir()):
            raise InputError(f"--gif needs a file name that ends in .gif, not {config.gif}.")
        if config.gif:
            require_new(Path(config.gif), "--gif")
        real_fps = data.evaluation_recipe.frame_rate() if config.gif or config.render else 0
        self.film = Film(fps or real_fps / self.stride) if config.gif else None
        self.window = Window(data.evaluation_recipe.name, fps or real_fps) if config.render else None
        self.returns: list[float] = []
        self.last_steps: list[Step] = []
        self.trace = None if config.trace is None else Trace(Path(config.trace), self.agent.env_observations)
        wants_frame, details = self._wants_frame if real_fps else None, self.trace is not None
        spare = SPARE_STEPS if config.episodes is None and self.steps is None else 0
        data.test_plan = PlayPlan(
            self.episodes, self.seed, config.explore, wants_frame, self._watch, wants_details=details, spare_steps=spare
        )
        self.announce_env()
        [results] = self.trainer.test(self.agent, data, verbose=False)
        if isinstance(games := data.evaluation_envs(1), GameGroup) and games.opponents:
            print(*results_by_seat(games, finished_episodes(self.last_steps)), sep="\n")
        if self.returns:
            extras = "".join(
                f", {tag[5:]} {value:.{4 if tag == 'test/exploitability' else 2}f}"
                for tag, value in results.items()
                if not tag.startswith(("test/return", "test/limits/"))
            )
            mean, deviation = statistics.fmean(self.returns), statistics.pstdev(self.returns)
            print(f"mean return {mean:.2f} ± {deviation:.2f} over {len(self.returns)} episodes{extras}")
        for cost in (costs := self.agent.progress.evaluation_costs or []):
            print(printable(str(cost)))
        if self.film is not None:
            self.film.save(Path(config.gif))
            print(f"wrote {config.gif} ({len(self.film.frames)} frames)")
        if self.trace is not None:
            self.trace.save()
            print(f"wrote {config.trace} ({len(self.trace.rows)} steps)")
        if Shortfall.of(costs).verdict == "over":
            raise RunError("The policy did not keep the cost limits in these episodes.")

    def _is_filmed(self, episode: int, time: int) -> bool:
        return self.film is not None and episode < self.filmed and time % self.stride == 0

    def _wants_frame(self, episode: int, time: int) -> bool:
        return self.window is not None or self._is_filmed(episode, time)

    def _watch(self, steps: Iterator[Step]) -> Iterator[Any]:
        total, length = 0.0, 0
        for step in islice(steps, self.steps):
            if self.film is not None and self._is_filmed(step.episode, length):
                self.film.add(step.frame)
            if self.window is not None and not self.window.show(step.frame):
                break
            total, length = total + step.reward, length + 1
            if self.trace is not None:
                self.trace.add(step, length)
            if step.terminated or step.truncated:
                if self.datamodule.is_contest:  # hundreds of games, which a table sums up
                    self.last_steps.append(step._replace(frame=None))
                else:
                    print(f"episode {step.episode + 1}: return {total:.2f}, length {length}", flush=True)
                self.returns.append(total)
                total, length = 0.0, 0
            yield step
        if length:
            print(f"unfinished episode: return {total:.2f} after {length} steps")


def main(arguments: list[str]) -> None:
    if not draw_model(arguments):
        Test(arguments).test()
