"""Callbacks. An agent installs those that a run needs; one of your own of the same kind replaces the default."""

from lightning_rl.callbacks.checkpoint import RunCheckpoint
from lightning_rl.callbacks.curves import Curves
from lightning_rl.callbacks.device_placement import DevicePlacement
from lightning_rl.callbacks.diagnostics.four_rooms_maps import FourRoomsMaps
from lightning_rl.callbacks.diagnostics.multi_norm_diagnostics import MultiNormDiagnostics
from lightning_rl.callbacks.diagnostics.option_usage import OptionPictures, OptionUsage
from lightning_rl.callbacks.diagnostics.reconstructions import Reconstructions
from lightning_rl.callbacks.diagnostics.video import Video
from lightning_rl.callbacks.episode_tables import EpisodeTables
from lightning_rl.callbacks.progress_bar import StepProgressBar
from lightning_rl.callbacks.run_folder import RunFolder
from lightning_rl.callbacks.stop_on_reward import StopOnReward

__all__ = [
    "Curves",
    "DevicePlacement",
    "EpisodeTables",
    "FourRoomsMaps",
    "MultiNormDiagnostics",
    "OptionPictures",
    "OptionUsage",
    "Reconstructions",
    "RunCheckpoint",
    "RunFolder",
    "StepProgressBar",
    "StopOnReward",
    "Video",
]
