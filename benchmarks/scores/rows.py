"""A score is the mean return of 20 episodes that the run never saw. Other options go to `fit`.

python -m benchmarks scores ppo/hopper dqn/cartpole
"""

import argparse
from functools import partial
from pathlib import Path

from benchmarks.shared.commands import call
from benchmarks.shared.rows import Row
from benchmarks.shared.trained import Run, Settings, mean_return, tested, train, trained
from lightning_rl import Agent
from lightning_rl.configs import find_config
from lightning_rl.utils.config_files import dump_yaml, read_yaml

STUDENT = "benchmarks/scores/student.yaml"
TWENTY_BITS = ("dqn/bit_flipping", "--data.env_kwargs={bits: 20}", "--data.steps=20_000", "--data.eval_every=5000")

# Each config's rough CPU seconds for a seed.
SMALL = {
    **{"ppo/cartpole": 26, "ppo/cartpole_batched": 17, "dqn/cartpole": 29, "trpo/cartpole": 9, "npg/cartpole": 8},
    **{"pqn/cartpole": 14, "dac/cartpole": 25, "ppo/lunarlander": 63, "dqn/lunarlander": 80},
    **{"td3/pendulum": 16, "ddpg/pendulum": 19, "sac/pendulum": 27, "sgee/pendulum": 27, "alh/pendulum": 35},
    **{"alh_ddpg/pendulum": 36, "td3/multinorm_easy_solved": 11, "ppo/taxi": 50, "dqn/taxi": 90},
    **{"ppo/cartpole_memory": 90, "dqn/cartpole_memory": 150, "ppo/pendulum_memory": 120, "sac/pendulum_memory": 200},
    **{"ppo/repeat_previous": 200, "dqn/bit_flipping": 10, "sac/pointmaze": 60, "mappo/simple_spread": 200},
    **{"ppo/simple_spread": 200, "mappo/simple_speaker_listener": 200},
}
FOUR_ROOMS = {
    "option_critic/fourrooms": 30,
    "dac/fourrooms": 26,
    "ppo/fourrooms_pixels": 28,
    "dqn/fourrooms_pixels": 47,
}
LARGER = {
    **{"ppo/hopper": 140, "ppo/halfcheetah": 90, "ppo/walker2d": 140, "trpo/hopper": 130, "npg/hopper": 130},
    **{"td3/bipedalwalker": 600, "sgee/bipedalwalker": 400, "ppo/bullet_hopper": 260, "ppo/swingup": 800},
    **{"ddpg/halfcheetah": 70, "td3/halfcheetah": 80, "sac/halfcheetah": 120, "alh/halfcheetah": 130},
    **{"td7/small": 300, "xqc/small": 330, "flash_sac/small": 260, "pqn/minatar_breakout": 120},
    **{"pqn/minatar_space_invaders": 350, "btr/minatar_breakout": 180, "btr/minatar_space_invaders": 240},
}


def steps_to_goal(agent: Agent, settings: Settings) -> dict[str, float]:
    """In Four Rooms every success returns 1."""
    return {"Steps": tested(agent, settings)["test/length"]}


def through_vae(
    task: str, frames: int, episode_steps: int, folder: Path, seed: int, options: argparse.Namespace
) -> list[Run]:
    """Each seed has frames and a VAE of its own."""
    data = read_yaml(find_config(config := f"ppo/{task}_vae"))["data"]
    env = [f"--data.{name}={dump_yaml(data[name], one_line=True).strip()}" for name in ("env_kwargs", "wrappers")]
    if not (log := folder / "frames").exists():
        env += [f"--data.env={data['env']}", f"--data.max_episode_steps={episode_steps}"]
        call("record", "--random", f"--steps={frames}", f"--seed={100_000 * (seed + 1)}", f"--out={log}", *env)
    [vae] = train([f"vae/{task}", f"--data.dataset={log}"], folder / "vae", [seed], options)
    return [[config, f"--model.encoder={dump_yaml({'name': 'vae', 'path': str(vae)}, one_line=True).strip()}"]]


ROWS: dict[str, Row] = {
    **{config: trained("small", seconds, [config]) for config, seconds in SMALL.items()},
    **{config: trained("small", seconds, [config], steps_to_goal) for config, seconds in FOUR_ROOMS.items()},
    **{config: trained("larger", seconds, [config]) for config, seconds in LARGER.items()},
    # These two differ much between seeds.
    "option_critic/cartpole": trained("small", 11, ["option_critic/cartpole"], seeds=10),
    "td3/multinorm_hard_solved": trained("small", 22, ["td3/multinorm_hard_solved"], seeds=10),
    "sac/fetch_reach": trained("small", 60, ["sac/fetch_reach", "--data.env=examples.fetch:FetchReach-v4"]),
    "ppo/fourrooms_vae": trained("small", 40, partial(through_vae, "fourrooms", 5000, 20), steps_to_goal),
    "ppo/reacher_vae": trained(
        "larger", 360, partial(through_vae, "reacher", 6000, 3), partial(mean_return, max_episode_steps=200)
    ),
    "DAgger": trained("small", 15, [STUDENT]),
    # Tasks that these configs were not made for.
    "flash_sac/small,Hopper": trained("larger", 260, ["flash_sac/small", "--data.env=Hopper-v5"]),
    "flash_sac/small,Walker2d": trained("larger", 330, ["flash_sac/small", "--data.env=Walker2d-v5"]),
    # What an option gains shows against a run without it.
    "DAgger,cloning": trained("small", 15, [STUDENT, "--model.teacher_share=1"]),
    "ppo/taxi,unmasked": trained("small", 50, ["ppo/taxi", "--data.action_masks=false"]),
    "ppo/cartpole_memory,memoryless": trained(
        "small", 40, ["ppo/cartpole_memory", "--model.recurrent=null", "--model.recurrent_steps=32"]
    ),
    "dqn/bit_flipping,20_bits": trained("small", 40, TWENTY_BITS),
    "dqn/bit_flipping,20_bits_without_hindsight": trained("small", 35, [*TWENTY_BITS, "--model.hindsight=0"]),
}
