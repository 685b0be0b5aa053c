"""From an algorithm's scaled rewards and actions back to the env's units, for `Policy.inspect`."""

from torch import Tensor

from lightning_rl.networks.normalizers import RewardScaler
from lightning_rl.spaces.actions import Actions


def in_env_units(found: dict[str, Tensor], actions: Actions, scaler: RewardScaler | None) -> dict[str, Tensor]:
    """A name says what kind of quantity it holds. Other names pass as they are."""

    def converted(name: str, values: Tensor) -> Tensor:
        if name in ("value", "q_values", "option_values") and scaler is not None:
            return values / scaler.scale
        if name == "greedy_action":
            return actions(values)
        if name == "action_mean":
            return actions.continuous_in_env_units(values)
        if name == "action_std":
            return actions.spread(values)
        return values

    return {name: converted(name, values) for name, values in found.items()}
