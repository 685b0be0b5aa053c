"""Each graph is compiled for real, which takes about a minute. The tests make the same comparison without Inductor."""

import argparse

from benchmarks.agreement.difference import CASES, largest_difference


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algorithms", nargs="+", choices=CASES, default=CASES)
    for name in parser.parse_args(arguments).algorithms:
        print(f"{name}: {largest_difference(name):.1e}", flush=True)
