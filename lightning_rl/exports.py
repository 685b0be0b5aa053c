"""The public names that need torch. `lightning_rl` loads this module on first use."""

from lightning_rl.algorithms.off_policy.alh import ALH, ALHDDPG
from lightning_rl.algorithms.off_policy.base import OffPolicyAgent
from lightning_rl.algorithms.off_policy.btr import BTR
from lightning_rl.algorithms.off_policy.ddpg import DDPG
from lightning_rl.algorithms.off_policy.dqn import DQN
from lightning_rl.algorithms.off_policy.flash_sac import FlashSAC
from lightning_rl.algorithms.off_policy.sac import SAC
from lightning_rl.algorithms.off_policy.sgee import SGEE
from lightning_rl.algorithms.off_policy.td3 import TD3
from lightning_rl.algorithms.off_policy.td7 import TD7
from lightning_rl.algorithms.off_policy.xqc import XQC
from lightning_rl.algorithms.offline.alhbc import ALHBC
from lightning_rl.algorithms.offline.base import OfflineAgent
from lightning_rl.algorithms.offline.bc import BC
from lightning_rl.algorithms.offline.cql import CQL
from lightning_rl.algorithms.offline.iql import IQL
from lightning_rl.algorithms.offline.rebrac import ReBRAC
from lightning_rl.algorithms.offline.td3bc import TD3BC
from lightning_rl.algorithms.offline.tsrl import TSRL
from lightning_rl.algorithms.on_policy.base import OnPolicyAgent
from lightning_rl.algorithms.on_policy.mappo import MAPPO
from lightning_rl.algorithms.on_policy.npg import NPG
from lightning_rl.algorithms.on_policy.ppo import PPO
from lightning_rl.algorithms.on_policy.pqn import PQN
from lightning_rl.algorithms.on_policy.trpo import TRPO
from lightning_rl.algorithms.options.dac import DAC
from lightning_rl.algorithms.options.option_critic import OptionCritic
from lightning_rl.algorithms.pretraining.tdm import TDM
from lightning_rl.algorithms.pretraining.vae import VAE
from lightning_rl.core.agent import Agent, load
from lightning_rl.core.policy import Policy
from lightning_rl.data.batches import Rollout, Transitions
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.multi_agent_data import MultiAgentData
from lightning_rl.data.offline_data import OfflineData
