"""Lines for the person who is watching. `logging.getLogger("lightning_rl").setLevel("WARNING")` silences them."""

import logging
import sys

from tqdm import tqdm


class _AboveProgressBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


log = logging.getLogger("lightning_rl")
log.addHandler(_AboveProgressBar())
log.setLevel(logging.INFO)
log.propagate = False
