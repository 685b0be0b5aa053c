"""Run folders for tests, and a report on them."""

import csv
import json

import yaml
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from lightning_rl.cli.report import main


def write_run(
    folder,
    returns=(1, 2, 3),
    *,
    algorithm="lightning_rl.PPO",
    seed=0,
    status="finished",
    evaluations=(),
    model=None,
    other=None,
    **data,
):
    """An episode ends every 10 steps, and an evaluation every 100."""
    folder.mkdir(parents=True)
    config = {
        "seed_everything": seed,
        "model": {"class_path": algorithm, "init_args": model or {}},
        "data": {"class_path": "lightning_rl.EnvData", "init_args": {"env": "CartPole-v1", **data}},
        **(other or {}),
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    episodes = "".join(f"{10 * index},{value},10\n" for index, value in enumerate(returns, 1))
    (folder / "episodes.csv").write_text(f"step,return,length\n{episodes}")
    means = "".join(f"{100 * index},{value},0.5\n" for index, value in enumerate(evaluations, 1))
    (folder / "evaluations.csv").write_text(f"step,mean,std\n{means}")
    if status:
        steps = max(10 * len(returns), 100 * len(evaluations))
        (folder / "summary.json").write_text(json.dumps({"status": status, "steps": steps}))
    return folder


def log_scalars(folder, tag, points, resumed_at=None):
    """One more TensorBoard file, as each start of a run leaves."""
    writer = EventFileWriter(str(folder))
    if resumed_at:
        writer.add_event(Event(step=resumed_at + 1, session_log=SessionLog(status=SessionLog.START)))
    for step, value in points.items():
        writer.add_event(Event(step=step, summary=Summary(value=[Summary.Value(tag=tag, simple_value=value)])))
    writer.close()


def report(out, *arguments):
    """Run the command, and return the rows of each table that it wrote."""
    main([*map(str, arguments), "--out", str(out)])
    return {path.stem: list(csv.DictReader(path.read_text("utf-8").splitlines())) for path in out.glob("*.csv")}


def column(rows, name):
    return [row[name] for row in rows]
