"""The public path of Four Rooms. Recorded datasets name it too."""

from lightning_rl.envs.bundled.four_rooms import FourRooms

__all__ = ["FourRooms"]
