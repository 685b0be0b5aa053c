"""Keeping the data's `cost_limits`: a critic for each cost, and a multiplier that charges the actor for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from lightning_rl.agent.parts.multiplier import INTEGRAL, PROPORTIONAL, Multiplier
from lightning_rl.agent.parts.part import Learn, Part
from lightning_rl.data.batches import Rollout, Round, Rows, Transitions, extended
from lightning_rl.data.columns import ColumnSpec, FromInfo, Recorder
from lightning_rl.data.env_data import EnvData
from lightning_rl.envs.batched.base import INFO
from lightning_rl.functional.objectives import squared_error
from lightning_rl.networks.encoders import reading
from lightning_rl.networks.normalizers import inverse
from lightning_rl.networks.reward_scalers import BaselineRewardScaler, RewardScaler
from lightning_rl.networks.target import Target
from lightning_rl.runs.limits import Limit
from lightning_rl.training.limit_checks import LimitCheck
from lightning_rl.utils.arrays import to_host
from lightning_rl.utils.errors import InputError

FEWEST_EPISODES = 4  # between two moves of the multipliers; and one for each env, as short ones end first


@dataclass
class StepCosts(Recorder):
    """For a ratio, a step's cost is numerator − limit · denominator, whose sum must then be at most 0."""

    limit: Limit
    column: str

    def record(self, steps: Rows) -> dict[str, Tensor]:
        # An env that only resets gives no value. `check_rows` refuses any other step without one.
        value, *base = (steps[f"given_{source}"].nan_to_num(0) for source in self.limit.sources)
        spent = self.limit.cost(value, *base)
        return {self.column: spent - self.limit.most * base[0] if base else spent}


class Account(nn.Module):
    """All that is learned about one limit."""

    target: Any  # off-policy
    price: Tensor  # the multiplier, where a compiled update can read it

    def __init__(self, limit: Limit, column: str, critic: nn.Module, scaler: RewardScaler) -> None:
        super().__init__()
        self.limit, self.column, self.critic, self.scaler, self.multiplier = limit, column, critic, scaler, Multiplier()
        self.register_buffer("price", torch.tensor(self.multiplier.value))

    def cost_in(self, batch: Any) -> Tensor:
        return self.scaler(getattr(batch, self.column), batch.discount)

    def get_extra_state(self) -> Tensor:
        return self.multiplier.state()

    def set_extra_state(self, state: Tensor) -> None:
        self.multiplier = Multiplier(*state.tolist())


class CostLimits(Part):
    """It is on where the data has `cost_limits`. What it learns is in the agent's `cost_accounts`."""

    switch = "cost_limits"
    conflicts: ClassVar[dict[str, str]] = {"a dataset": "a log has no costs"}
    fewest_updates: ClassVar[int] = 1  # between two moves of the multipliers

    @classmethod
    def is_on(cls, agent: Any) -> bool:
        return bool(agent.cost_limits)

    def make_critic(self) -> nn.Module:
        raise NotImplementedError

    def gains(self, updates: int) -> tuple[float, float]:
        """The proportional and the integral one, for a move after so many updates."""
        return PROPORTIONAL, INTEGRAL

    def build(self) -> nn.Module:
        """The agent's `build` calls this, and has one of its optimisers train the result."""
        agent, make_scaler = self.agent, partial(BaselineRewardScaler, self.agent.scaled_reward_size)
        self.accounts = [
            Account(Limit(*entry), f"cost_{number}", self.make_critic(), make_scaler())
            for number, entry in enumerate(agent.cost_limits.items())
        ]
        # By name, so that a run which starts from another's weights takes over the accounts of the same costs.
        agent.cost_accounts = nn.ModuleDict({f"<{each.limit.key.replace('.', ':')}>": each for each in self.accounts})
        agent.cost_accounts["reward"] = make_scaler()  # a multiplier's unit, however the agent scales its rewards
        agent.cost_accounts.register_buffer("since_move", torch.zeros(2, dtype=torch.long))  # episodes, updates
        agent.cost_accounts.register_buffer("have_learned", torch.zeros(()), persistent=False)
        return agent.cost_accounts

    def finish_build(self) -> None:
        if not hasattr(self, "accounts"):
            raise self._unheeded("build")

    def undo_build(self) -> None:
        if hasattr(self.agent, "cost_accounts"):
            del self.agent.cost_accounts

    def columns(self, data: EnvData) -> list[ColumnSpec]:
        sources = dict.fromkeys(source for each in self.accounts for source in each.limit.sources)
        columns = [ColumnSpec(f"given_{source}", FromInfo(source), reach="round") for source in sources]
        return columns + [
            ColumnSpec(each.column, StepCosts(each.limit, each.column), summed=True) for each in self.accounts
        ]

    def wrap_learn(self, step: Learn) -> Learn:
        return partial(self._learn, step)

    @property
    def worst_episodes(self) -> dict[str, float]:
        return {each.limit.key: each.multiplier.worst for each in self.accounts}

    def aim_by(self, check: LimitCheck) -> None:
        """An evaluation of the greedy policy."""
        for account, cost, margin in zip(self.accounts, check.costs, check.margins, strict=True):
            account.multiplier.aim_by(cost, margin)

    def charged(self, gain: Tensor, costs: Sequence[Tensor]) -> Tensor:
        """(gain − Σ λ · cost) / (1 + Σ λ), so that large multipliers do not make large steps."""
        charges = sum(each.price * cost for each, cost in zip(self.accounts, costs, strict=True))
        scaler, unit = self.agent.reward_scaler, self.agent.cost_accounts["reward"].scale
        exchange = torch.where(unit > 0, (1 if scaler is None else scaler.scale) * inverse(unit), 1)
        return (gain - exchange * charges) / (1 + sum(each.price for each in self.accounts))

    def _learn(self, step: Learn, round: Round) -> None:
        agent, fresh = self.agent, round.fresh
        assert fresh is not None
        scalers = {"reward": agent.cost_accounts["reward"]} | {each.column: each.scaler for each in self.accounts}
        for column, scaler in scalers.items():
            scaler.update(agent.ranks.join(scaler.inputs(Rows(fresh, reward=fresh[column]))))
        # While the policy cannot answer, its costs would only wind the multipliers up.
        if round.updates and not any(getattr(part, "holds_policy", False) for part in agent.active_parts):
            self._move_multipliers(fresh, round.updates)
        step(round)
        if round.updates and not agent.cost_accounts.have_learned:
            raise self._unheeded("update")

    def _move_multipliers(self, fresh: Rows, updates: int) -> None:
        agent, since = self.agent, self.agent.cost_accounts.since_move
        totals = list(dict.fromkeys(total for each in self.accounts for total in each.limit.totals))
        ended = np.stack([to_host(fresh[INFO + total][fresh.end]) for total in totals])
        ended = np.concatenate(agent.ranks.gather(ended), axis=1)
        since += since.new_tensor([ended.shape[1], updates])
        episodes, updates = since.tolist()
        is_due = episodes >= max(FEWEST_EPISODES, agent.progress.episodes.envs) and updates >= self.fewest_updates
        for account in self.accounts:
            limit, multiplier = account.limit, account.multiplier
            multiplier.add(*limit.sums_in(dict(zip(totals, ended, strict=True))))
            if is_due:
                if multiplier.base:
                    agent.track(f"limits/{limit.key}/explored", multiplier.spent / multiplier.base)
                multiplier.move(limit.most, *self.gains(updates))
                account.price.fill_(multiplier.value)
                agent.track(f"limits/{limit.key}/multiplier", multiplier.value)
                agent.track(f"limits/{limit.key}/aim", limit.most + multiplier.shift)
                since.zero_()

    def _learned(self, errors: Sequence[Tensor]) -> Tensor:
        self.agent.cost_accounts.have_learned.fill_(1)
        return torch.stack(list(errors)).sum()

    def _unheeded(self, method: str) -> InputError:
        name = type(self.agent).__name__
        return InputError(f"{name} cannot keep cost_limits: its `{method}` leaves out the critics of the costs.")


class RolloutLimits(CostLimits):
    """For PPO. Each cost has a value function, on the features that the critic reads, and advantages of its own."""

    def make_critic(self) -> nn.Module:
        return reading(self.agent.features, "critic", self.agent.make_critic)

    @torch.no_grad()
    def charge(self, samples: Any, rollout: Rollout) -> Any:
        """The samples with the costs' advantages charged, and with targets for their critics."""
        agent, advantages, targets = self.agent, [], []
        features = agent.features(rollout.obs.flatten(0, 1))
        for each in self.accounts:
            value_of = partial(self._value, each)
            value = each.critic(features).float().view_as(rollout.reward)
            advantages.append(agent.advantages(rollout._replace(reward=each.cost_in(rollout)), value, value_of))
            targets.append(advantages[-1] + value)
        samples = samples._replace(advantage=self.charged(samples.advantage, advantages))
        return extended(samples, {"cost_targets": torch.stack(targets, dim=-1)})

    def critic_loss(self, batch: Any, features: Tensor) -> Tensor:
        if not hasattr(batch, "cost_targets"):
            raise self._unheeded("learn")
        pairs = zip(self.accounts, batch.cost_targets.unbind(-1), strict=True)
        loss = self._learned([squared_error(each.critic(features).squeeze(-1).float(), aim) for each, aim in pairs])
        self.agent.track("loss/cost_critic", loss)
        return loss

    def _value(self, account: Account, obs: Tensor, memory: Tensor) -> Tensor:
        return account.critic(self.agent.features(obs)).squeeze(-1).float()


class ReplayLimits(CostLimits):
    """For SAC. Each cost has two critics. Their mean counts, since the lower one would understate the cost."""

    fewest_updates = 25

    def gains(self, updates: int) -> tuple[float, float]:
        """No clip holds the actor back, so the further it can go between two moves, the less λ may overshoot."""
        return PROPORTIONAL * min(1, 25 / updates), INTEGRAL * min(1, updates / 250)

    def make_critic(self) -> nn.Module:
        return self.agent.make_q_networks(2)

    def build(self) -> nn.Module:
        accounts = super().build()
        for each in self.accounts:
            each.target = Target(each.critic)
        self.optimizer = self.agent.adam(*(each.critic for each in self.accounts))
        return accounts

    def charge(self, q: Tensor, obs: Tensor, action: Tensor) -> Tensor:
        return self.charged(q, [each.critic(obs, action).mean(dim=0) for each in self.accounts])

    def train_critics(self, batch: Transitions) -> None:
        """Towards c + discount · Q'(s', a'), which has no term for entropy."""
        agent, errors = self.agent, []
        with torch.no_grad():
            next_action = agent.act(batch.next_obs, explore=True)
        for each in self.accounts:
            with torch.no_grad():
                target = each.cost_in(batch) + batch.discount * each.target(batch.next_obs, next_action).mean(dim=0)
            error = each.critic(batch.obs, batch.action) - target
            errors.append(0.5 * (self._weights(batch) * error.square()).mean(dim=1).sum())
        agent.minimize(self._learned(errors), self.optimizer, name="cost_critic")
        for each in self.accounts:
            each.target.follow(agent.tau)

    def _weights(self, batch: Any) -> Tensor | float:
        """Prioritised replay favours the rows with large errors in their rewards, which would bias the costs too."""
        return batch.replay_odds.amin() / batch.replay_odds if hasattr(batch, "replay_odds") else 1.0
