"""D4RL's normalised score (Fu et al., 2020)."""

import re

# Returns of a random policy and of an expert.
_REFERENCES = {
    "Hopper": (-20.272305, 3234.3),
    "HalfCheetah": (-280.178953, 12135.0),
    "Walker2d": (1.629008, 4592.3),
}
_ENV_ID = re.compile(r"(?:[\w.]+:)?(?:lightning_rl/(\w+)D4RL|(\w+))(?:-v\d+)?")


def normalized_score(env_id: str, episode_return: float) -> float | None:
    """The return on a scale from 0 (random) to 100 (expert), or None if D4RL has no references for this env."""
    match = _ENV_ID.fullmatch(env_id)
    references = _REFERENCES.get(match[1] or match[2]) if match else None
    if references is None:
        return None
    random, expert = references
    return 100 * (episode_return - random) / (expert - random)
