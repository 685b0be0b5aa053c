"""An evaluation episode as a GIF, in the run folder and in TensorBoard."""

from contextlib import closing
from itertools import islice

from tensorboard.compat.proto.summary_pb2 import Summary

from lightning_rl.callbacks.diagnostics.base import Diagnostic
from lightning_rl.callbacks.diagnostics.scene import Scene
from lightning_rl.data.run_data import RunData
from lightning_rl.envs.display import Film
from lightning_rl.runs.folder import RunPaths
from lightning_rl.utils.errors import InputError, reworded
from lightning_rl.utils.settings import Count, Positive, checked


class Video(Diagnostic):
    """Films the first evaluation episode as `videos/step_<N>.gif`. TensorBoard plays it under Images.

    Args:
        every: Evaluations between films. The run's last evaluation is always filmed.
        stride: Steps between frames.
        fps: Frames a second. By default, the env's real speed.
        max_frames: Where a long episode's film is cut.
    """

    def __init__(self, every: int = 1, stride: int = 2, fps: float | None = None, max_frames: int = 500) -> None:
        super().__init__(every)
        self.stride = checked("stride", stride, Count)
        self.fps, self.max_frames = checked("fps", fps, Positive | None), checked("max_frames", max_frames, Count)

    def check(self, data: RunData) -> None:
        with reworded(InputError, "Video has nothing to film. "):
            self._real_fps = data.evaluation_recipe.frame_rate()

    def draw(self, scene: Scene) -> None:
        if scene.step:  # else it is pretraining
            self.draw_test(scene)

    def draw_test(self, scene: Scene) -> None:
        if not (scene.agent.has_policy and scene.folder):
            return
        film = Film(self.fps or self._real_fps / self.stride)
        with closing(scene.steps(1, wants_frame=lambda _, time: time % self.stride == 0)) as steps:
            for step in islice(steps, 0, self.stride * self.max_frames, self.stride):
                film.add(step.frame)
        scene.write(RunPaths().videos / f"step_{scene.step}.gif", gif := film.gif())
        # `add_video` needs MoviePy only to make the same kind of summary.
        width, height = film.frames[0].size
        image = Summary.Image(height=height, width=width, colorspace=3, encoded_image_string=gif)
        for writer in scene.writers:
            writer._get_file_writer().add_summary(
                Summary(value=[Summary.Value(tag="eval/video", image=image)]), scene.step
            )
