"""The lines that end a run: what best.ckpt holds, and the commands to try next."""

from lightning_rl.callbacks.protocol import AgentView
from lightning_rl.runs.folder import RunPaths
from lightning_rl.utils.commands import quoted
from lightning_rl.utils.settings import is_placeholder


def next_steps(agent: AgentView) -> list[str]:
    run, best = agent.run, agent.run.best
    assert run.folder is not None
    paths, folder = RunPaths(run.folder), quoted(run.folder)
    lines = [f"Curves: tensorboard --logdir {folder}"]
    if run.status == "finished" and agent.progress.steps < agent.progress.budget:
        lines.append(f"A limit or callback of the Trainer ended it before its budget. Go on: {paths.resume_command}")
    if best is None:
        return lines
    if best.score is not None:
        meaning = f"best.ckpt is from step {best.step:,}, with a mean {best.by} return of {best.score:.1f}."
    elif best.by == "training":
        meaning = "best.ckpt holds the final weights: there were too few episodes to rank policies."
    else:
        meaning = (
            "best.ckpt holds the final weights: nothing was evaluated in an env, so there is no return to rank by."
        )
    if (
        agent.has_policy
        and run.data.env is not None
        and not is_placeholder([run.data.stored(name) for name in ("env", "env_kwargs", "wrappers")])
    ):
        lines.append(f"Test:   lightning-rl test --ckpt_path {quoted(paths.best)}")
    elif agent.has_policy:
        lines.append(f"Use:    policy = lightning_rl.load({str(run.folder)!r}).policy()")
    return [meaning, *lines]
