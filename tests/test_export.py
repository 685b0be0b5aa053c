import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from torch import nn

import lightning_rl
from lightning_rl import ALH, BC, DAC, PPO, TD3, TDM, EnvData, OfflineData, load
from lightning_rl.experiments.export import export_policy
from lightning_rl.runs.checkpoint import write_checkpoint
from lightning_rl.spaces.kinds import Choices, Masked
from lightning_rl.utils.errors import InputError
from tests.helpers import fit, run_cli, tiny
from tests.pixels.envs import image

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")

VECTOR = spaces.Box(5, 9, (3,), np.float64)
TORQUES = spaces.Box(np.float32([-2, 10]), np.float32([6, 11]))
MIXED = spaces.Dict(
    camera=image(2, 9, 8, 3),
    arm=spaces.Tuple([spaces.Discrete(3, start=-1), VECTOR]),
    switches=spaces.MultiBinary(2),
)
POLICIES = [kind for name in lightning_rl.ALGORITHMS if (kind := getattr(lightning_rl, name)).has_policy]
POLICIES.remove(lightning_rl.MAPPO)  # its inputs differ, and agents/test_runs.py exports it


def built(kind, observation_space=VECTOR, action_space=TORQUES, **settings):
    """An agent whose every weight and statistic matters, as after training."""
    torch.manual_seed(0)
    agent = tiny(kind, **settings)
    agent.build_for(observation_space, action_space)
    with torch.no_grad():
        for parameter in agent.parameters():
            parameter += torch.randn_like(parameter) / parameter.shape[-1:].numel() ** 0.5
    agent.preprocessor.observe(6 + 2 * torch.rand(20, agent.observations.vector_size))
    return agent


def samples(space, count, seed=0):
    batched = batch_space(space, count)
    batched.seed(seed)
    return batched.sample()


def in_onnx(agent):
    export_policy(agent, "policy.onnx")
    return open_session()


def open_session():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    onnxruntime.set_seed(0)
    return onnxruntime.InferenceSession("policy.onnx", options)


def names(ports):
    return [port.name for port in ports]


@pytest.mark.parametrize("kind", [kind for kind in POLICIES if "options" not in kind.setting_types])
def test_onnx_acts_as_the_policy_does(kind):
    chooses = kind.action_spaces == ("Discrete",)
    sizes = {"trunk": [64], "hidden": [64]} if kind is lightning_rl.BTR else {}  # a tiny one always picks one action
    agent = built(kind, action_space=spaces.Discrete(5, start=3) if chooses else TORQUES, **sizes)
    session = in_onnx(agent)
    assert names(session.get_inputs()) == (["obs", "memory", "reward"] if "ALH" in kind.__name__ else ["obs"])
    for batch in (1, 37):
        policy, memory = agent.policy(), np.zeros((batch, agent.memory_size), np.float32)
        for time in range(3):
            obs, reward = samples(VECTOR, batch, time), np.linspace(-1, time, batch, dtype=np.float32)
            state = {"memory": memory, "reward": reward} if "ALH" in kind.__name__ else {}
            action, *rest = session.run(None, {"obs": obs, **state})
            np.testing.assert_allclose(action, policy(obs, reward), atol=1e-4, strict=True)
            if rest:
                np.testing.assert_allclose(memory := rest[0], policy.memory, atol=1e-4)
    assert len(np.unique(action, axis=0)) > 1

    spoiled = obs.copy()
    spoiled[[0, 1, 2, 3], [0, 1, 2, 0]] = np.nan, np.inf, -np.inf, 1e39
    answer = session.run(None, {"obs": spoiled, **state})[0]
    np.testing.assert_array_equal(answer[4:], action[4:])
    assert (answer[:4] == -(2**63)).all() if chooses else np.isnan(answer[:4]).all()


@pytest.mark.parametrize("suffix", ["onnx", "pt2"])
def test_a_faulty_row_gets_no_action_in_any_part(suffix):
    actions = spaces.Dict(gears=spaces.MultiDiscrete([2, 3], np.uint8), lamps=spaces.MultiBinary(1), push=TORQUES)
    space = Masked(spaces.Dict(level=VECTOR, room=spaces.Discrete(2000, start=5)), 7)
    agent = built(PPO, space, actions, recurrent=8, recurrent_reward=True)
    level, room, mask = np.full((8, 3), 6.0), np.full(8, 5), np.ones((8, 7), bool)
    memory, reward = np.zeros((8, agent.memory_size), np.float32), np.zeros(8, np.float32)
    level[1, 0], level[2, 2], room[3], room[4], mask[5, 2:5] = np.nan, -np.inf, 4, 2005, False
    memory[6, 0], reward[7] = np.nan, np.inf
    ports, _ = export_policy(agent, f"policy.{suffix}")
    inputs = level, room, mask, memory, reward
    if suffix == "onnx":
        outputs = open_session().run(None, dict(zip(names(ports), inputs, strict=True)))
    else:
        outputs = [each.numpy() for each in torch.export.load("policy.pt2").module()(*map(torch.tensor, inputs))]
    expected = agent.policy()({"level": level[0], "room": room[0]}, action_mask=mask[0])
    for output, action, nothing in zip(outputs, expected.values(), (255, -128, np.nan), strict=False):
        np.testing.assert_allclose(output[0], action, atol=1e-4)
        np.testing.assert_array_equal(output[1:], nothing)
    assert np.isnan(outputs[-1]).all(axis=1).tolist() == [False] + 7 * [True]
    for row in (1, 2, 3, 4, 5, 7):
        with pytest.raises(InputError, match=r"must be finite|must lie in Discrete|allows nothing"):
            agent.policy()({"level": level[row], "room": room[row]}, reward[row], action_mask=mask[row])


@pytest.mark.parametrize(("labels", "nothing"), [([-1, 0], -(2**63)), ([0.5, 2.5], np.nan), (["a", "b"], -(2**63))])
def test_a_faulty_row_gets_no_label(labels, nothing):
    export_policy(built(BC, action_space=Choices(labels)), "policy.pt2")
    action = torch.export.load("policy.pt2").module()(torch.full((1, 3), torch.nan, dtype=torch.float64))
    np.testing.assert_array_equal(action, [nothing])


def test_an_existing_file_is_kept():
    agent = built(PPO)
    agent.save("agent.ckpt")
    Path("policy.pt2").write_text("in service")
    outcome = run_cli("export", "--ckpt_path", "agent.ckpt", "--out", "policy.pt2")
    assert (outcome.status, "policy.pt2 exists already" in outcome.err) == (2, True)
    with pytest.raises(InputError, match="exists already"):
        export_policy(agent, "policy.pt2")
    assert Path("policy.pt2").read_text() == "in service"


class Modern(TD3):
    def build(self):
        super().build()
        layers = (nn.LayerNorm(8), nn.GELU(), nn.GELU("tanh"), nn.RMSNorm(8), nn.SiLU(), nn.Mish(), nn.GroupNorm(2, 8))
        self.actor = nn.Sequential(nn.Linear(3, 8), *layers, nn.ELU(), nn.LeakyReLU(), nn.Linear(8, 2), nn.Tanh())


def test_the_old_opset_copes_with_newer_layers():
    agent, obs = built(Modern), samples(VECTOR, 9)
    np.testing.assert_allclose(in_onnx(agent).run(None, {"obs": obs})[0], agent.policy()(obs), atol=1e-4)
    model = onnx.load("policy.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, [(each.domain, each.version) for each in model.opset_import]) == (8, [("", 18)])


def test_memory_that_only_exploration_uses_is_left_out():
    session = in_onnx(built(TD3, noise_correlation=0.9))
    assert (names(session.get_inputs()), names(session.get_outputs())) == (["obs"], ["action"])


@pytest.mark.parametrize("kind", [kind for kind in POLICIES if "options" in kind.setting_types])
def test_onnx_switches_options_as_often_as_the_policy_does(kind):
    agent, rows = built(kind, options=3), 5000
    session, policy = in_onnx(agent), agent.policy(seed=0)
    assert names(session.get_inputs()) == ["obs", "memory"]
    obs, switches = np.repeat(samples(VECTOR, 1), rows, axis=0), []
    for previous in range(4):  # 0 is an episode's start
        policy.memory = np.tile(np.float32([previous, 0]), (rows, 1))
        action, memory = session.run(["action", "next_memory"], {"obs": obs, "memory": policy.memory})
        expected = policy(obs)
        for outcome in np.unique(np.r_[memory, policy.memory], axis=0):
            assert (memory == outcome).all(1).mean() == pytest.approx(
                (policy.memory == outcome).all(1).mean(), abs=0.04
            )
        same = memory[:, 0] == policy.memory[:, 0]  # given the option, the action is determined
        np.testing.assert_allclose(action[same], expected[same], atol=1e-4)
        switches.append(memory[:, 1].mean())
    assert any(0.1 < share < 0.9 for share in switches)
    assert session.run(None, {"obs": obs[:1], "memory": memory[:1]})[0].shape == (1, 2)


@pytest.mark.parametrize(
    "action_space", [spaces.MultiDiscrete([[3, 4], [2, 5]], start=[[1, 0], [0, -2]]), spaces.MultiBinary(3)]
)
def test_each_part_of_an_observation_is_an_input_of_its_own(action_space):
    agent, obs = built(PPO, MIXED, action_space), samples(MIXED, 30)
    session = in_onnx(agent)
    inputs = {"obs.camera": obs["camera"], "obs.switches": obs["switches"]}
    inputs |= {"obs.arm.0": obs["arm"][0], "obs.arm.1": obs["arm"][1]}
    [action] = session.run(None, inputs)
    np.testing.assert_array_equal(action, agent.policy()(obs), strict=True)
    assert len(np.unique(action, axis=0)) > 1
    assert {port.shape[0] for port in [*session.get_inputs(), *session.get_outputs()]} == {"batch"}


def test_float64_actions_stay_inside_their_bounds():
    space = spaces.Box(-0.1, 0.1, (2,), np.float64)
    agent = built(PPO, action_space=space)
    [action] = in_onnx(agent).run(None, {"obs": samples(VECTOR, 30)})
    assert np.abs(action).max() == 0.1


def test_pt2_runs_without_this_library():
    cases = {}
    for name, agent in {"mixed": built(PPO, MIXED), "alh": built(ALH), "dac": built(DAC, options=1)}.items():
        inputs, _ = export_policy(agent, f"{name}.pt2")
        cases[name] = []
        for batch in (1, 7):
            obs, policy = samples(agent.observations.space, batch), agent.policy()
            policy(obs)
            state = {"memory": policy.memory.copy(), "reward": np.ones(batch, np.float32)}
            parts = [leaf.take(obs) for leaf in agent.observations.leaves]
            arguments = (*parts, *(state[port] for port in names(inputs) if port in state))
            cases[name].append(torch.utils._pytree.tree_map(torch.tensor, (arguments, policy(obs, 1.0))))
    torch.save(cases, "cases.pt")
    script = """
import sys, torch
sys.modules["lightning_rl"] = sys.modules["lightning"] = sys.modules["gymnasium"] = None
for name, cases in torch.load("cases.pt").items():
    policy = torch.export.load(name + ".pt2").module()
    for arguments, expected in cases:
        result = policy(*arguments)
        torch.testing.assert_close(result if name == "mixed" else result[0], expected)
        print(name)
nan = torch.full((1, 3), torch.nan, dtype=torch.float64)
assert policy(nan, torch.zeros(1, 2))[0].isnan().all()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["mixed", "mixed", "alh", "alh", "dac", "dac"]), done.stderr


def test_the_file_holds_no_critic_and_the_agent_can_go_on_learning():
    agent = built(TD3, hidden=[256, 256])
    before = [(each.training, [weight.requires_grad for weight in each.parameters()]) for each in agent.modules()]
    export_policy(agent, "policy.pt2")
    assert Path("policy.pt2").stat().st_size < 1.5 * 4 * 256 * 256
    assert [
        (each.training, [weight.requires_grad for weight in each.parameters()]) for each in agent.modules()
    ] == before


def test_the_command_exports_a_run():
    fit(tiny(PPO), EnvData("Pendulum-v1", 20, eval_episodes=0), "run")
    outcome = run_cli("export", "--ckpt_path", "run", "--out", "policy.onnx")
    assert (outcome.status, outcome.err) == (0, "Using the policy in run/checkpoints/best.ckpt.\n")
    assert "obs: float32 [batch, 3]" in outcome.out
    obs = np.float32([[0.6, 0.8, -3]])
    np.testing.assert_allclose(open_session().run(None, {"obs": obs})[0], load("run").policy()(obs), atol=1e-6)
    assert b".py" not in Path("policy.onnx").read_bytes()
    assert str(Path.cwd()).encode() not in Path("policy.onnx").read_bytes()

    metadata = {key: json.loads(text) for key, text in open_session().get_modelmeta().custom_metadata_map.items()}
    assert metadata["opset"] == 18
    assert metadata["observation_space"]["high"] == [1, 1, 8]
    assert metadata["action_space"] == {"type": "Box", "shape": [1], "dtype": "float32", "low": -2, "high": 2}
    assert metadata["inputs"] == [{"name": "obs", "dtype": "float32", "shape": [3]}]
    source = {"algorithm": "PPO", "run": "run", "checkpoint": "best.ckpt", "seed": 0, "steps": 20, "env": "Pendulum-v1"}
    assert metadata["source"].items() >= source.items()


def test_the_metadata_names_the_columns_and_labels_of_a_log_in_strict_json():
    Path("log.csv").write_text("heat,flow,valve,profit,day\n" + "1,2,open,1,0\n3,5,shut,0,0\n" * 4)
    columns = {"observations": ["heat", "flow"], "actions": "valve", "rewards": "profit", "episode": "day"}
    export_policy(fit(tiny(BC), OfflineData("log.csv", 2, columns=columns), "runs/log"), "policy.pt2")
    files = {"metadata.json": ""}
    torch.export.load("policy.pt2", extra_files=files)
    metadata = json.loads(files["metadata.json"], parse_constant=pytest.fail)
    assert (metadata["columns"], metadata["source"]["run"]) == (columns, "runs/log")
    assert (metadata["observation_columns"], metadata["action_columns"]) == (["heat", "flow"], ["valve"])
    assert metadata["action_space"]["labels"] == ["open", "shut"]
    assert metadata["observation_space"]["low"] is None


@pytest.mark.parametrize(
    ("checkpoint", "out", "complaint"),
    [("tdm.ckpt", "policy.onnx", "no policy"), ("tdm.ckpt", "tdm.ckpt", ".pt2"), ("gone", "a.pt2", "no checkpoint")],
)
def test_bad_input_writes_nothing(checkpoint, out, complaint):
    write_checkpoint(built(TDM).provenance.snapshot(), Path("tdm.ckpt"))
    outcome = run_cli("export", "--ckpt_path", checkpoint, "--out", out)
    assert outcome.status == 2
    assert complaint in outcome.err
    assert [path.name for path in Path().iterdir()] == ["tdm.ckpt"]


def test_acting_that_fixes_the_batch_size_is_refused():
    class Fixed(TD3):
        def act(self, obs, *, explore):
            return self.actor(obs) + torch.ones(len(obs), 1)

    with pytest.raises(InputError, match=r"x\.shape\[0\]"):
        export_policy(built(Fixed), "policy.pt2")


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert '"export" extra' in run_cli("export", "--ckpt_path", "run", "--out", "policy.onnx").err
