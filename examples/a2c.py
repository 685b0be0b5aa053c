"""An algorithm of your own: advantage actor-critic (Mnih et al., 2016). From this folder:

lightning-rl fit --model a2c.A2C --data.env CartPole-v1 --data.num_envs 8 --data.steps 50000
"""

from typing import NamedTuple

import torch
from torch import Tensor

from lightning_rl import OnPolicyAgent, Rollout
from lightning_rl.networks.distributions import ActionHead
from lightning_rl.settings import Count, Schedule


class Samples(NamedTuple):
    obs: Tensor
    action: Tensor
    advantage: Tensor
    value_target: Tensor


class A2C(OnPolicyAgent):
    """One policy-gradient step on each short rollout."""

    lr: Schedule = 1e-3
    rollout_steps: Count = 8
    passes: Count = 1
    entropy_weight: Schedule = 0.001
    """Weight of the entropy bonus."""

    def build(self) -> None:
        self.head = ActionHead(self.actions.shape, self.actions.choices)
        self.actor = self.make_network(self.head.size, "tanh", output_gain=0.01).append(self.head)
        self.critic = self.make_network(1, "tanh", output_gain=1.0)
        self.optimizer = self.adam(self.actor, self.critic)

    def act(self, obs: Tensor, *, explore: bool) -> Tensor:
        return self.actor(obs).sample() if explore else self.actor(obs).mode()

    def learn(self, rollout: Rollout) -> None:
        with torch.no_grad():
            value = self.critic(rollout.obs.flatten(0, 1)).view_as(rollout.reward)
            advantage = self.advantages(rollout, value, lambda next_obs, _: self.critic(next_obs)[:, 0])
        for batch in self.minibatches(Samples(rollout.obs, rollout.action, advantage, advantage + value)):
            self.optimize(batch)

    def update(self, batch: Samples) -> None:
        policy = self.actor(batch.obs)
        gain = (policy.log_prob(batch.action) * batch.advantage).mean()
        entropy = policy.entropy().mean()
        value_error = (self.critic(batch.obs)[:, 0] - batch.value_target).square().mean()
        self.track("a2c/entropy", entropy)
        self.minimize(0.5 * value_error - gain - self.current("entropy_weight") * entropy, self.optimizer, name="total")
