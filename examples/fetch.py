"""Makes Gymnasium-Robotics 1.4.2's Fetch envs work with MuJoCo 4.2: --data.env examples.fetch:FetchReach-v4

Its helpers look for a NumPy integer among MuJoCo's joint types, which no longer compare equal to one. Here they get
plain integers. MuJoCo itself is left as it is.
"""

from types import SimpleNamespace

import mujoco
from gymnasium_robotics.utils import mujoco_utils

joint_types = SimpleNamespace(**{name: int(kind) for name, kind in mujoco.mjtJoint.__members__.items()})
mujoco_utils.mujoco = SimpleNamespace(**vars(mujoco) | {"mjtJoint": joint_types})
