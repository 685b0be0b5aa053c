"""The lines that end a run: what best.ckpt holds, and the commands to try next."""

from lightning.pytorch import Trainer
from lightning.pytorch.loggers import TensorBoardLogger

from lightning_rl.callbacks.protocol import AgentView, has_learned
from lightning_rl.runs.folder import RunPaths
from lightning_rl.utils.messages import quoted_path
from lightning_rl.utils.paths import as_path
from lightning_rl.utils.plain_values import holds_object


def way_to_resume(agent: AgentView, paths: RunPaths) -> str:
    if _is_from_script(agent) or holds_object([agent.config_entry(), agent.run.data.config_entry()]):
        return f"trainer.fit(agent, data, ckpt_path={str(paths.last)!r})"
    return paths.resume_command


def _is_from_script(agent: AgentView) -> bool:
    """No command can import its class."""
    return type(agent).__module__ == "__main__"


def next_steps(trainer: Trainer, agent: AgentView) -> list[str]:
    run, best = agent.run, agent.run.best
    assert run.folder is not None
    paths = RunPaths(run.folder)
    boards = [as_path(each.log_dir) for each in trainer.loggers if isinstance(each, TensorBoardLogger)]
    lines = [f"Curves: tensorboard --logdir {quoted_path(folder)}" for folder in boards]
    if run.status == "finished" and agent.progress.steps < agent.progress.budget:
        go_on = f" Go on: {way_to_resume(agent, paths)}" if paths.last.is_file() else ""
        lines.append(f"A limit or callback of the Trainer ended it before its budget.{go_on}")
    if best is None:
        return lines
    if best.score is not None:
        meaning = f"best.ckpt is from step {best.step:,}, with a mean {best.by} return of {best.score:.1f}."
    elif not has_learned(agent):
        meaning = "best.ckpt holds untrained weights: the budget ended before the first update."
    elif best.by == "evaluation" and agent.progress.evaluation_returns:
        meaning = f"best.ckpt is from step {best.step:,}. It has no return, since one of its episodes never ended."
    elif best.by == "training":
        meaning = "best.ckpt holds the final weights: there were too few episodes to rank policies."
    else:
        meaning = (
            "best.ckpt holds the final weights: nothing was evaluated in an env, so there is no return to rank by."
        )
    if (
        agent.has_policy
        and run.data.env is not None
        and not _is_from_script(agent)
        and not holds_object([run.data.stored(name) for name in ("env", "env_kwargs", "wrappers")])
    ):
        lines.append(f"Test:   lightning-rl test --ckpt_path {quoted_path(paths.best)}")
    elif agent.has_policy:
        lines.append(f"Use:    policy = lightning_rl.load({str(run.folder)!r}).policy()")
    return [meaning, *lines]
