"""The public names that need torch. `lightning_rl` loads this module on first use."""

from lightning_rl.acting.policy import Policy
from lightning_rl.agent.agent import Agent, load
from lightning_rl.agent.off_policy import OffPolicyAgent
from lightning_rl.agent.offline import OfflineAgent
from lightning_rl.agent.on_policy import OnPolicyAgent
from lightning_rl.algorithms.alh import ALH, ALHDDPG
from lightning_rl.algorithms.alhbc import ALHBC
from lightning_rl.algorithms.bc import BC
from lightning_rl.algorithms.btr import BTR
from lightning_rl.algorithms.cql import CQL
from lightning_rl.algorithms.dac import DAC
from lightning_rl.algorithms.dagger import DAgger
from lightning_rl.algorithms.ddpg import DDPG
from lightning_rl.algorithms.dqn import DQN
from lightning_rl.algorithms.flash_sac import FlashSAC
from lightning_rl.algorithms.iql import IQL
from lightning_rl.algorithms.mappo import MAPPO
from lightning_rl.algorithms.npg import NPG
from lightning_rl.algorithms.option_critic import OptionCritic
from lightning_rl.algorithms.ppo import PPO
from lightning_rl.algorithms.pqn import PQN
from lightning_rl.algorithms.rebrac import ReBRAC
from lightning_rl.algorithms.sac import SAC
from lightning_rl.algorithms.sgee import SGEE
from lightning_rl.algorithms.td3 import TD3
from lightning_rl.algorithms.td3bc import TD3BC
from lightning_rl.algorithms.td7 import TD7
from lightning_rl.algorithms.tdm import TDM
from lightning_rl.algorithms.trpo import TRPO
from lightning_rl.algorithms.tsrl import TSRL
from lightning_rl.algorithms.vae import VAE
from lightning_rl.algorithms.xqc import XQC
from lightning_rl.data.batches import Rollout, Transitions
from lightning_rl.data.env_data import EnvData
from lightning_rl.data.multi_agent_data import MultiAgentData
from lightning_rl.data.offline_data import OfflineData
