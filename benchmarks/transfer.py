"""The DAC paper's experiment: do options help when a DeepMind Control task gives way to another? It resumes.

    python benchmarks/transfer.py --out runs/transfer

It prints a table, and writes transfer.png. Other options go to `fit`.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.score_parts.commands import make_parser, train

PAIRS = ("Cartpole", "Reacher", "Cheetah", "Fish", "WalkerSquat", "WalkerWalk")
METHODS = {"DAC": ("dac/transfer", "tab:orange"), "PPO": ("ppo/transfer", "0.3")}


def main() -> None:
    parser = make_parser(__doc__, seeds=5)
    parser.add_argument("--pairs", nargs="+", choices=PAIRS, default=["Cheetah", "Cartpole"])
    arguments, extra = parser.parse_known_args()
    configs = [config for config, _ in METHODS.values()]
    for pair in arguments.pairs:
        train(configs, arguments.out / pair, arguments, [f"--data.env=lightning_rl/{pair}Transfer-v0", *extra])


if __name__ == "__main__":
    main()
