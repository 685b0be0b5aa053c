"""How far a compiled update lies from the eager one."""

import tempfile
from typing import Any

import numpy as np
import torch
from lightning import Trainer, seed_everything
from torch import Tensor

import lightning_rl
from lightning_rl import EnvData, OfflineAgent, OfflineData
from lightning_rl.compiler.tracing import preserved

CASES = [name for name in lightning_rl.ALGORITHMS if name not in ("VAE", "MAPPO", "RandomBaseline")]
SHORT = {"warmup_steps": 20, "update_every": 10, "updates": 2, "rollout_steps": 256, "passes": 1}
SHORT |= {"tdm_steps": 4, "tdm_warmup_steps": 2, "hypothesis_every": 2, "teacher": "random"}
ROWS = 300


def trained_briefly(name: str, given: dict[str, Any]) -> tuple[Any, dict[Any, Any]]:
    """The agent, and a batch for each set of flags that its update was given."""
    kind = getattr(lightning_rl, name)
    settings = {key: value for key, value in (SHORT | given).items() if key in kind.setting_types}
    if name in ("PQN", "DAgger"):
        settings["lr"] = 5e-4  # its own has fallen to 0 when the run ends
    agent = kind(compile=False, **settings)
    batches, run = {}, agent.updater.run

    def note(batch: Any, flags: dict[str, bool]) -> None:
        batches[tuple(flags.items())] = batch
        run(batch, flags)

    agent.updater.run = note
    seed_everything(0, verbose=False)
    quiet: Any = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    with tempfile.TemporaryDirectory() as folder:
        Trainer(accelerator="cpu", default_root_dir=folder, **quiet).fit(agent, _data_for(kind))
    agent.updater.run = run
    return agent, batches


def largest_difference(name: str, **settings: Any) -> float:
    """Over three updates with each set of flags: the difference in the weights' change, as a share of that change."""
    agent, batches = trained_briefly(name, settings)
    differences = []
    for flags, batch in batches.items():
        eager, compiled = (_change(agent, batch, dict(flags), compiled=each) for each in (False, True))
        differences.append(float((compiled - eager).norm() / eager.norm()))
    return max(differences)


def _change(agent: Any, batch: Any, flags: dict[str, bool], *, compiled: bool) -> Tensor:
    agent.updater.compile(compiled)
    before = torch.nn.utils.parameters_to_vector(agent.parameters()).detach()
    with preserved(agent.updater.learned_tensors(), agent.device):
        for _ in range(3):
            agent.updater.run(batch, flags)
        if failure := agent.updater.graphs.failure:
            raise RuntimeError(f"{type(agent).__name__} was not compiled, because {failure}.")
        return torch.nn.utils.parameters_to_vector(agent.parameters()).detach() - before


def _data_for(kind: Any) -> EnvData | OfflineData:
    if not issubclass(kind, OfflineAgent):
        env = "Pendulum-v1" if "Box" in kind.action_spaces else "CartPole-v1"
        return EnvData(env, 50, max_episode_steps=20, eval_episodes=0)
    random = np.random.default_rng(0)
    actions = random.uniform(-1, 1, (ROWS, 3)) if "Box" in kind.action_spaces else random.integers(3, size=ROWS)
    log = {"observations": random.normal(size=(ROWS, 11)), "actions": actions, "rewards": random.normal(size=ROWS)}
    return OfflineData(log | {"terminals": np.arange(ROWS) % 50 == 49, "timeouts": np.zeros(ROWS)}, steps=6)
