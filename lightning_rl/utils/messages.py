"""Lines for the person who is watching. `logging.getLogger("lightning_rl").setLevel("WARNING")` silences them."""

import logging
import sys

from tqdm import tqdm

from lightning_rl.utils.credentials import scrubbed


class _AboveProgressBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


def _scrub(record: logging.LogRecord) -> bool:
    record.msg, record.args = scrubbed(record.getMessage()), ()
    return True


log = logging.getLogger("lightning_rl")
log.addHandler(_AboveProgressBar())
log.addFilter(_scrub)
log.setLevel(logging.INFO)
log.propagate = False
