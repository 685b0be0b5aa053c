"""What Stable-Baselines3 calls our settings. The nearest spelling misleads there: `clip_obs` is not `clip`."""

from collections.abc import Collection

from lightning_rl.utils.errors import suggest

# Ours, of which the first that the class has is meant.
RENAMED = {
    "learning_rate": ("lr",),
    "net_arch": ("hidden",),
    "activation_fn": ("activation",),
    "features_extractor_class": ("extractor",),
    "log_std_init": ("initial_log_std",),
    "n_steps": ("rollout_steps", "n_step"),
    "n_epochs": ("passes",),
    "clip_range": ("clip",),
    "ent_coef": ("entropy_weight", "temperature"),
    "vf_coef": ("value_weight",),
    "learning_starts": ("warmup_steps",),
    "train_freq": ("update_every",),
    "gradient_steps": ("updates",),
    "target_update_interval": ("target_every",),
    "exploration_fraction": ("epsilon",),
    "exploration_initial_eps": ("epsilon",),
    "exploration_final_eps": ("epsilon",),
    "action_noise": ("exploration_noise",),
    "target_policy_noise": ("target_noise",),
    "target_noise_clip": ("noise_clip",),
    "n_sampled_goal": ("hindsight",),
    "clip_obs": ("obs_clip",),
    "clip_reward": ("scaled_reward_clip",),
    "total_timesteps": ("steps",),
}
ADVICE = {
    "policy": "Leave it out: the observation space decides the networks.",
    "policy_kwargs": "Give its entries as settings of the algorithm, such as hidden, critic_hidden and activation.",
    "eval_freq": "The data's eval_every counts the steps of all envs, so it is eval_freq times num_envs.",
    "seed": "Seed a run with --seed_everything, or in Python with Lightning's seed_everything.",
    "device": "The Trainer's accelerator chooses the device.",
    "tensorboard_log": "Leave it out: the curves go into the run's folder.",
    "norm_obs_keys": "Leave it out: the algorithm standardises each Box that is not an image.",
    **dict.fromkeys(
        ("verbose", "ortho_init", "clip_range_vf", "normalize_advantage", "use_sde", "sde_sample_freq"),
        "Leave it out: this setting of Stable-Baselines3 has no counterpart.",
    ),
}


def suggest_setting(name: str, known: Collection[str]) -> str:
    """As `suggest`. The names may all have sections, as in `model.lr`."""
    last = name.rpartition(".")[2]
    for ours in (last, *RENAMED.get(last, ())):
        for each in known:
            if each.rpartition(".")[2] == ours:
                return f" Did you mean {each}?"
    return f" {ADVICE[last]}" if last in ADVICE else "" if last in RENAMED else suggest(name, known)
