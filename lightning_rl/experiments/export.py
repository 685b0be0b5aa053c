"""Writing a policy as a file that runs without this library."""

import json
import logging
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

import lightning_rl
from lightning_rl.envs.batched.base import observed_columns
from lightning_rl.envs.simulators.robots import as_text
from lightning_rl.model.model import Model
from lightning_rl.networks.modes import evaluating
from lightning_rl.runs.checkpoint import SECTION, find_checkpoint, read_checkpoint
from lightning_rl.runs.folder import RunPaths
from lightning_rl.spaces.description import describe_space
from lightning_rl.spaces.kinds import MASK, Masked, own_space
from lightning_rl.spaces.labelled import exported_positions, exported_type, labels_of
from lightning_rl.spaces.observations import Leaf, Observations, leaves_of
from lightning_rl.spaces.privileged import SplitObservations
from lightning_rl.spaces.seen import Columns, is_discrete
from lightning_rl.utils.errors import InputError, import_extra
from lightning_rl.utils.files import replacing, require_new
from lightning_rl.utils.plain_values import plain

EXAMPLE_BATCH = 2  # torch.export would take a size of 1 as fixed
# The lowest opset that torch's exporter implements, and the file format that came with it.
OPSET, IR_VERSION = 18, 8


class Port(NamedTuple):
    """One input or output of an exported policy. `shape` leaves out the batch."""

    name: str
    dtype: str
    shape: tuple[int, ...]


class GreedyStep(nn.Module):
    def __init__(self, agent: Model) -> None:
        super().__init__()
        self.mode = "explore" if agent.samples_moves else "greedy"
        # Not as a submodule, so that the file holds only the weights that acting reads: no critics or targets.
        self.decide: Callable[..., tuple[Tensor, ...]] = agent.decide
        self.observations = agent.observations

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """The vector and the pixels, packed without any privileged keys; then the memory and the reward."""
        observations, shown = self.observations, inputs[:2]
        whole = observations.merged(shown) if isinstance(observations, SplitObservations) else shown
        return self.decide(*whole, *inputs[2:], self.mode)


class ExportedPolicy(nn.Module):
    """What `Policy` does around the agent's acting step, on tensors."""

    def __init__(self, agent: Model) -> None:
        super().__init__()
        self.step, self.observations, self.action_leaves = (
            GreedyStep(agent),
            agent.observations.shown,
            _action_leaves(agent),
        )
        self.leaf_values, self.choices = agent.actions.leaf_values, agent.actions.choices
        self.numbers = _numeric_labels(agent)

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        """The observation's parts; then the memory and the reward, for a policy that reads them."""
        parts = len(self.observations.leaves)
        observed = map(exported_positions, inputs[:parts], (leaf.space for leaf in self.observations.leaves))
        vector, pixels = self.observations.join(list(observed), torch)
        memory, reward = (*inputs[parts:], None, None)[:2]
        state = vector[:, :0] if memory is None else memory
        reward = vector.new_zeros(vector.shape[0]) if reward is None else reward
        # A file cannot raise. A faulty row is replaced, since it could index out of range and stop the whole batch.
        faulty = self._faulty(vector, torch.cat([vector, state, reward[:, None]], dim=1))
        vector = _except(faulty, torch.tensor(self.observations.placeholder()), vector)
        state = state if memory is None else _except(faulty, 0.0, state)
        _, action, next_memory = self.step(vector, pixels, state, reward)
        pairs = zip(self.leaf_values(action), self.action_leaves, strict=True)
        outputs = [self._finished(part, leaf.space, faulty) for part, leaf in pairs]
        outputs += [] if memory is None else [_except(faulty, torch.nan, next_memory)]
        return tuple(outputs) if outputs[1:] else outputs[0]

    def _faulty(self, vector: Tensor, numbers: Tensor) -> Tensor:
        """The rows that `Policy` would refuse."""
        observations, faults = self.observations, [~(numbers.abs() < torch.inf)]
        if observations.choices:
            chosen, (start, stop) = vector[:, observations.choice_columns], torch.tensor(observations.choice_bounds)
            faults.append((chosen < start) | (chosen >= stop))
        if observations.layout.mask:
            masks = observations.layout.take(vector, "mask").split(list(self.choices), dim=1)
            faults += [mask.sum(dim=1, keepdim=True) == 0 for mask in masks]
        return torch.cat(faults, dim=1).any(dim=1)

    def _finished(self, action: Tensor, space: Any, faulty: Tensor) -> Tensor:
        action = action.to(getattr(torch, str(space.dtype)))
        if space.dtype == np.float64:  # a bound that was rounded to float32 can lie just outside the space
            action = action.clamp(torch.tensor(space.low), torch.tensor(space.high))
        if self.numbers is not None:
            action = torch.tensor(self.numbers)[action]
        if action.is_floating_point():
            return _except(faulty, torch.nan, action)
        limits = torch.iinfo(action.dtype)  # not -1, which a space may hold, and which indexes a list in Python
        return _except(faulty, limits.min or limits.max, action.long()).to(action.dtype)


def _except(rows: Tensor, replacement: Tensor | float, values: Tensor) -> Tensor:
    return torch.where(rows.reshape(-1, *[1] * (values.ndim - 1)), replacement, values)


def _action_leaves(agent: Model) -> list[Leaf]:
    return list(leaves_of(agent.actions.space))


def _port_name(root: str, path: tuple[str | int, ...]) -> str:
    return ".".join(map(str, (root, *path)))


def _observed_ports(observations: Observations) -> list[Port]:
    """The env's own parts keep the names that they have without a mask."""
    space = observations.space
    own = leaves_of(space.without_mask) if isinstance(space, Masked) else observations.leaves
    ports = [Port(_port_name("obs", leaf.path), exported_type(leaf.space), leaf.shape) for leaf in own]
    for index in observations.origins:  # a log's space says float32, which would lose these numbers on their way in
        ports[index] = ports[index]._replace(dtype=ports[index].dtype.replace("float32", "float64"))
    return ports + ([Port(MASK, "bool", (observations.layout.mask,))] if observations.layout.mask else [])


def text_labels(agent: Model) -> list[str]:
    """A tensor cannot hold text, so for these the exported policy returns a position in the list."""
    return [label for label in agent.actions.labels if isinstance(label, str)]


def _numeric_labels(agent: Model) -> np.ndarray | None:
    return np.array(agent.actions.labels) if agent.actions.labels and not text_labels(agent) else None


def export_policy(
    agent: Model, path: str | Path, *, checkpoint: str | Path | None = None, team: str | None = None
) -> tuple[list[Port], list[Port]]:
    """Write the agent's policy, as `agent.policy()` acts, as `.onnx` or `.pt2`. Returns the inputs and outputs.

    For a loaded agent, give the `checkpoint` or run folder that it came from, and the file's metadata names that run.
    Of several teams, it writes the policy of one `team`.
    """
    path = Path(path)
    as_onnx = require_destination(path) == ".onnx"
    agent.policy()  # refuses an agent that has none
    whole, agent = agent, agent.team(team) if team or agent.team_agents else agent
    with _acting(agent):
        inputs = _observed_ports(agent.observations.shown) + (_state_ports(agent) if agent.memory_size else [])
        program = _trace(agent, ExportedPolicy(agent), inputs)
    numbers = _numeric_labels(agent)
    outputs = [
        Port(_port_name("action", leaf.path), str(leaf.space.dtype if numbers is None else numbers.dtype), leaf.shape)
        for leaf in _action_leaves(agent)
    ]
    outputs += [port._replace(name="next_memory") for port in inputs if port.name == "memory"]
    metadata = policy_metadata(agent, checkpoint, whole)
    if "robot" in metadata:
        inputs, outputs = _for_robot_code(inputs, "obs.", "obs"), _for_robot_code(outputs, "action", "actions")
    metadata |= {"inputs": [port._asdict() for port in inputs], "outputs": [port._asdict() for port in outputs]}
    metadata |= {f"{role[:-1]}_columns": agent.input_form.columns.get(role) for role in ("observations", "actions")}
    metadata["ranges"] = _ranges(agent, inputs)
    content = _onnx(program, inputs, outputs, metadata) if as_onnx else None
    with replacing(path) as file:
        if content is None:
            torch.export.save(program, file, extra_files={"metadata.json": json.dumps(metadata)})
        else:
            file.write(content)
    return inputs, outputs


def _ranges(agent: Model, inputs: list[Port]) -> dict[str, Any] | None:
    """What training saw of each input, in the form in which the file takes it."""
    if (seen := agent.policy().seen) is None:
        return None
    columns: Any = Columns(agent.observations)
    taken = defaultdict(list)
    names = {leaf.path: port.name for leaf, port in zip(agent.observations.shown.leaves, inputs, strict=False)}
    for column, value in sorted(seen.taken):
        taken[column].append(value)
    (low, high), ranges = seen.bounds(columns), {}
    for leaf, at in columns.parts:
        own = ranges[names[leaf.path]] = {"columns": list(map(columns.name, at))}
        if not is_discrete(leaf):
            places = columns.amounts.searchsorted(at)
            own |= {"low": low[places].tolist(), "high": high[places].tolist()}
        elif (labels := labels_of(leaf.space)) and not isinstance(labels[0], str):
            own["values"] = [[labels[value] for value in taken[column]] for column in at]
        else:
            own["values"] = [taken[column] for column in at]
    return ranges


def _for_robot_code(ports: list[Port], start: str, name: str) -> list[Port]:
    """It knows one input and one output, by the names that rsl_rl gives them."""
    found = [port for port in ports if port.name.startswith(start)]
    return [port._replace(name=name) if [port] == found else port for port in ports]


def require_destination(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix not in (".onnx", ".pt2") or path.is_dir():
        raise InputError(f"A policy is exported to a file whose name ends in .onnx or .pt2, not to {path}.")
    require_new(path, "name")
    if suffix == ".onnx":
        import_extra("onnxscript", "export", "Exporting to ONNX")
    return suffix


@contextmanager
def _acting(agent: Model) -> Iterator[None]:
    """On the CPU, with no dropout and no gradients; afterwards the agent is as it was."""
    device, learning = agent.device, [parameter for parameter in agent.parameters() if parameter.requires_grad]
    try:
        with evaluating(agent.cpu().requires_grad_(False)):
            yield
    finally:
        agent.to(device)
        for parameter in learning:
            parameter.requires_grad_()


def _state_ports(agent: Model) -> list[Port]:
    """Those that the greedy action depends on."""
    columns = observed_columns(agent.observations.shown)
    packed = [Port(name, dtype, shape) for name, (shape, dtype, _) in columns.items()]
    state = [Port("memory", "float32", (agent.memory_size,)), Port("reward", "float32", ())]
    *_, memory, reward = _trace(agent, GreedyStep(agent), packed + state).graph.find_nodes(op="placeholder")
    only_explores = all(user.op == "output" for user in memory.users)  # as correlated noise does
    return state if reward.users else [] if only_explores else state[:1]


def _trace(agent: Model, module: nn.Module, inputs: list[Port]) -> torch.export.ExportedProgram:
    arguments = tuple(torch.zeros(EXAMPLE_BATCH, *port.shape, dtype=getattr(torch, port.dtype)) for port in inputs)
    shapes = {"inputs": ({0: torch.export.Dim("batch")},) * len(inputs)}
    try:
        return torch.export.export(module.eval(), arguments, dynamic_shapes=shapes, strict=False)
    except Exception as error:
        raise InputError(
            f"torch.export cannot capture this {type(agent).__name__}'s acting step. It must not branch on a tensor's "
            f"values, and must write x.shape[0] for len(x). {type(error).__name__}: {str(error).splitlines()[0]}"
        ) from error


def _onnx(
    program: torch.export.ExportedProgram, inputs: list[Port], outputs: list[Port], metadata: dict[str, Any]
) -> bytes:
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel("ERROR")  # it reports each torchvision operator that it lacks
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about torch's own internals
            converted = torch.onnx.export(
                program,
                input_names=[port.name for port in inputs],
                output_names=[port.name for port in outputs],
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).splitlines()[0]
        raise InputError(f"This policy cannot be written as ONNX; try .pt2. {cause}") from error
    finally:
        logger.setLevel(level)
    assert converted is not None
    shape: Any = converted.model.graph.inputs[0].shape
    converted.rename_axes({str(shape[0]): "batch"})
    model, graph = converted.model, converted.model.graph
    for part in (graph, *graph, *graph.inputs, *graph.initializers.values(), *graph.outputs):
        part.metadata_props.clear()  # stack traces with this computer's paths, in fields that the older format lacks
    model.ir_version = IR_VERSION
    model.metadata_props.update({key: json.dumps(value) for key, value in (metadata | {"opset": OPSET}).items()})
    model.metadata_props.update({key: as_text(value) for key, value in metadata.get("robot", {}).items()})
    return bytes(converted.model_proto.SerializeToString())


def policy_metadata(agent: Model, checkpoint: str | Path | None, whole: Model) -> dict[str, Any]:
    """Values that any JSON reader takes. `checkpoint` is the file or run folder that the agent was loaded from."""
    run, progress = getattr(whole, "run", None), getattr(whole, "progress", None)
    if checkpoint is None:
        file, folder, data = None, run and run.folder, run and run.data.describe()
    else:
        file = find_checkpoint(checkpoint)
        paths, data = RunPaths.around(file), read_checkpoint(file)[SECTION].get("data")
        folder = paths and paths.root
    settings = data["settings"] if data else {}
    metadata = {
        "observation_space": describe_space(own_space(agent.observations.shown.space)),
        "action_space": describe_space(agent.actions.space),
        "samples": agent.samples_moves,
        "columns": settings.get("columns"),
        **({"team": agent.team_name} if agent.team_name else {}),
        "source": {
            "lightning_rl": lightning_rl.__version__,
            "algorithm": type(agent).__name__,
            "run": folder and _without_machine(folder),
            "checkpoint": file and file.name,
            "seed": progress and progress.seed,
            "steps": progress and progress.steps,
            "env": data and data.get("env"),
            "wrappers": settings.get("wrappers"),
        },
    }
    trained_on = data or getattr(getattr(agent, "provenance", None), "trained_on", None) or {}
    if "simulator" in trained_on:
        metadata["robot"] = trained_on["simulator"]["robot"]
    text = json.dumps(metadata | {"source": plain(metadata["source"])})
    return dict(json.loads(text, parse_constant=lambda _: None))  # JSON has no infinite bounds


def _without_machine(folder: Path) -> str:
    """The file goes to other people, who need not learn this computer's folders."""
    folder, here = folder.resolve(), Path.cwd().resolve()
    return folder.relative_to(here).as_posix() if here in folder.parents else folder.name
