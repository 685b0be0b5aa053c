"""TensorBoard's files in a remote store."""

import tempfile
import time
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from lightning_rl.utils.files import replacing
from lightning_rl.utils.growing_files import SECONDS_BETWEEN_REWRITES
from lightning_rl.utils.paths import as_path

LARGEST_FILE = 2**20  # bytes after which a new file begins, so that uploads do not grow with the run


class RemoteEvents(SummaryWriter):
    """Writes to a scratch folder, and uploads whole files through fsspec.

    TensorBoard's own writer appends each point, which some stores take for an overwrite, and reaches S3 through boto3.
    """

    def __init__(self, folder: str, earlier: SummaryWriter | None, **options: Any) -> None:
        if earlier is not None:
            earlier.close()
        self._folder, self._scratch = as_path(folder), tempfile.TemporaryDirectory(prefix="lightning_rl_events_")
        self._upload_time = time.monotonic() + SECONDS_BETWEEN_REWRITES
        super().__init__(self._scratch.name, **options)
        self._sent = self._sizes()  # a run that is refused leaves nothing

    def add_scalar(self, *arguments: Any, **options: Any) -> None:
        super().add_scalar(*arguments, **options)
        if time.monotonic() >= self._upload_time:
            self.flush()

    def flush(self) -> None:
        super().flush()
        if self._upload() > LARGEST_FILE:
            super().close()

    def close(self) -> None:
        super().close()
        self._upload()

    def _upload(self) -> int:
        """Returns the number of bytes."""
        changed = {path: size for path, size in self._sizes().items() if size != self._sent.get(path)}
        for path in changed:
            with replacing(self._folder / path.relative_to(self._scratch.name).as_posix(), keep=False) as file:
                file.write(path.read_bytes())
        self._sent |= changed
        self._upload_time = time.monotonic() + SECONDS_BETWEEN_REWRITES
        return sum(changed.values())

    def _sizes(self) -> dict[Path, int]:
        return {path: path.stat().st_size for path in Path(self._scratch.name).rglob("*") if path.is_file()}
