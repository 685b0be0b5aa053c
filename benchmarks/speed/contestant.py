"""One library on one case, in a process of its own. It trains only during the turns that it is given."""

import json
import os
import sys
import time
from collections.abc import Callable
from importlib import import_module

from benchmarks.speed.cases import CASES, Case

TURN_SECONDS = 1.5
# Any other contestant is one of ours. Only the module in use is imported, so a peer's venv needs only its library.
PEER_MODULES = {
    **dict.fromkeys(("sb3", "sbx", "d3rlpy"), "peers"),
    **dict.fromkeys(("rsl_rl", "rsl_rl-compiled"), "rsl_rl_peer"),
    "rejax": "rejax_peer",
}


class Turns:
    """Call `tick` between cycles. It reports when the library is warm, and then the rate of each turn."""

    def __init__(self, case: Case, clock: Callable[[], float] = time.perf_counter) -> None:
        self.case, self.clock = case, clock
        self.extras: Callable[[], dict[str, float]] = dict
        self._turn: tuple[int, float] | None = None
        self._replies = os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(2, 1)  # whatever a library prints must not mix with the replies

    def started(self) -> None:
        self._say({})

    def tick(self, steps: int) -> None:
        if self._turn is None and steps >= self.case.warm_steps * self.case.seeds:
            self._say({})
        elif self._turn is not None and (seconds := self.clock() - self._turn[1]) >= TURN_SECONDS:
            self._say({"rate": (steps - self._turn[0]) / seconds})
        else:
            return
        if sys.stdin.readline().strip() != "turn":
            self._say(self.extras())
            os._exit(0)  # no library has a common way to stop mid-run
        self._turn = steps, self.clock()

    def _say(self, reply: dict[str, float]) -> None:
        print(json.dumps(reply), file=self._replies)


if __name__ == "__main__":
    name, case_name, device, clock = sys.argv[1:]
    module = import_module(f"benchmarks.speed.{PEER_MODULES.get(name, 'ours')}")
    module.train(name, CASES[case_name], device, Turns(CASES[case_name], getattr(time, clock)))
