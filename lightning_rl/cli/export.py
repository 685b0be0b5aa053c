"""`lightning-rl export`."""

import argparse
from pathlib import Path

from lightning_rl.utils.opening import TRUST_HELP


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "lightning-rl export",
        description="Write a policy that runs without this library: raw observations in, the env's actions out.",
        epilog=TRUST_HELP,
        allow_abbrev=False,
    )
    parser.add_argument("--ckpt_path", required=True, help="A checkpoint, or a run folder for its best one.")
    parser.add_argument("--out", required=True, type=Path, help="The file: NAME.onnx, or NAME.pt2 for torch.export.")
    parser.add_argument("--team", help="Whose policy to write, where the run has one for each team.")
    options = parser.parse_args(arguments)

    # Only now, so that --help need not wait for torch.
    from lightning_rl.agent.agent import Agent
    from lightning_rl.experiments.export import OPSET, export_policy, require_destination, text_labels
    from lightning_rl.runs.opening import open_checkpoint
    from lightning_rl.spaces.labelled import exported_meaning, labels_of

    as_onnx = require_destination(options.out) == ".onnx"
    agent = Agent.from_checkpoint(open_checkpoint(options.ckpt_path))
    inputs, outputs = export_policy(agent, options.out, checkpoint=options.ckpt_path, team=options.team)
    agent.provenance.announce(options.ckpt_path)
    print(f"wrote {options.out}" + (f" (ONNX opset {OPSET})" if as_onnx else ""))
    for side, ports in (("input", inputs), ("output", outputs)):
        for name, dtype, shape in ports:
            print(f"  {side:6} {name}: {dtype} [{', '.join(map(str, ('batch', *shape)))}]")
    for role, names in agent.input_form.columns.items():
        print(f"  The {role} are the columns {', '.join(names)}")
    for port, leaf in zip(inputs, agent.observations.shown.leaves, strict=False):
        if labels_of(leaf.space):
            print(f"  {port.name} is {exported_meaning(labels_of(leaf.space))}")
    if labels := text_labels(agent):
        print(f"  The action is {exported_meaning(labels)}")
