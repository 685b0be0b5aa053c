import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from lightning_rl import DAC, TD3, VAE, EnvData, OfflineData, load
from lightning_rl.callbacks import FourRoomsMaps, MultiNormDiagnostics, OptionPictures, OptionUsage
from lightning_rl.callbacks.diagnostics import option_usage
from tests.diagnostics.looking import without_drawing
from tests.diagnostics.test_options import rooms
from tests.helpers import fit, run_cli, tiny, trainer_for


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rooms")
    fit(tiny(DAC, options=2), rooms(80), folder, callbacks=[OptionUsage(20)])
    return folder


@pytest.fixture
def run(finished, monkeypatch):
    without_drawing(monkeypatch)
    return Path(shutil.copytree(finished, "run"))


def files_in(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


def draw(run, callbacks, *arguments):
    return run_cli("test", "--ckpt_path", run, "--episodes", 2, "--trainer.callbacks", callbacks, *arguments)


def test_the_command_draws_into_a_new_folder_and_says_where(run, monkeypatch):
    before, drawn, picture = files_in(run), [], option_usage.usage_picture
    assert draw(run, "[]").status == 0
    assert files_in(run) == before
    monkeypatch.setattr(option_usage, "usage_picture", lambda *given: drawn.append(given[0]) or picture(*given))
    outcome = draw(run, "[OptionPictures, FourRoomsMaps, OptionUsage, Video]")
    assert outcome.status == 0, outcome.err
    pictures = [
        f"pictures/{name}.png" for name in ("option_usage", "option_episode", "option_maps", "preferred_option")
    ]
    new = files_in(run / "diagnostics/version_0")
    assert set(new) == {*pictures, "option_usage.json", "videos/step_80.gif"}
    assert all(str(run / "diagnostics/version_0" / name) in outcome.err for name in new)
    assert before.items() < files_in(run).items()
    assert [point["step"] for point in drawn[0]] == [20, 40, 60, 80]


def test_a_checkpoint_on_its_own_gives_what_it_can(run):
    outcome = draw(shutil.copy(run / "checkpoints/best.ckpt", "alone.ckpt"), "[OptionPictures]")
    assert "cannot draw option_usage" in outcome.err
    assert set(files_in("diagnostics")) == {"version_0/pictures/option_episode.png"}


@pytest.mark.parametrize("name", ["MultiNormDiagnostics", "Reconstructions"])
def test_one_that_does_not_suit_is_refused_before_any_episode(run, name):
    outcome = draw(run, f"[{name}]")
    assert (outcome.status, outcome.out) == (2, "")
    assert f"{name} needs" in outcome.err


def test_usage_is_measured_on_the_tests_own_episodes(run):
    agent, data = load(run), EnvData("lightning_rl/FourRooms-v0", max_episode_steps=3, eval_episodes=4)
    agent.heads.terminations[-1].bias.data.fill_(-99)
    [results] = trainer_for(callbacks=[OptionUsage()]).test(agent, data, verbose=False)
    usage = json.loads((run / "diagnostics/version_0/option_usage.json").read_text())
    assert (usage["steps_per_termination"], usage["termination_rate"]) == (results["test/length"], 0)


def test_a_trainer_that_has_fitted_draws_its_tests_and_may_test_in_another_env(run):
    agent, trainer = tiny(DAC, options=2), trainer_for("own", callbacks=[OptionPictures(9), FourRoomsMaps(9)])
    trainer.fit(agent, rooms(40))
    wrapped = EnvData("lightning_rl/FourRooms-v0", max_episode_steps=3, eval_episodes=1)
    trainer.test(agent, wrapped, verbose=False)
    assert len(files_in("own/diagnostics/version_0")) == 4
    trainer.callbacks[:] = [each for each in trainer.callbacks if not isinstance(each, OptionPictures)]
    trainer.test(tiny(DAC), EnvData("CartPole-v1", eval_episodes=1), verbose=False)
    assert not Path("diagnostics").exists()


@pytest.mark.filterwarnings("ignore:Be aware that when using")
@pytest.mark.parametrize("recorded", [False, True])
def test_multi_norm_takes_the_runs_records_and_buffer(monkeypatch, recorded):
    without_drawing(monkeypatch)
    data = EnvData("lightning_rl/MultiNormEasy-v0", 40, eval_every=20, eval_episodes=1, max_episode_steps=4)
    agent = fit(tiny(TD3), data, "run", callbacks=[MultiNormDiagnostics(9)] * recorded)
    trainer_for(callbacks=[MultiNormDiagnostics()]).test(tiny(TD3), data, "run/checkpoints/last.ckpt", verbose=False)
    numbers = np.load("run/diagnostics/version_0/multi_norm.npz")
    assert numbers["steps"].tolist() == [20] * recorded + [40]
    states = agent.run.stream.buffer.columns["vector"][:40].numpy()
    assert numbers["buffer_density"] == pytest.approx(np.histogram(states, numbers["buffer_edges"], density=True)[0])
    assert len(files_in("run/diagnostics/version_0/pictures")) == 4


def test_a_vae_is_drawn_from_its_dataset():
    frames = np.random.default_rng(0).integers(0, 255, (20, 8, 8, 3), np.uint8)
    log = {"observations": frames, "actions": np.linspace(-1, 1, 20)[:, None], "rewards": np.zeros(20)}
    np.savez("frames.npz", **log, terminals=np.arange(20) == 19, timeouts=np.zeros(20, bool))
    fit(VAE(hidden=[2], latent_size=2, batch_size=2), OfflineData("frames.npz", 2), "run")
    outcome = run_cli("test", "--ckpt_path", "run", "--trainer.callbacks", "[Reconstructions]")
    assert outcome.status == 0, outcome.err
    assert files_in("run/diagnostics/version_0/pictures") == files_in("run/pictures")
