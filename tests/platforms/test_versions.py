"""What setup.cfg promises is what is installed and tested."""

from configparser import ConfigParser
from importlib.metadata import version

from packaging.requirements import Requirement
from packaging.version import Version

from tests.helpers import ROOT


def requirements():
    config = ConfigParser()
    config.read(ROOT / "setup.cfg", encoding="utf-8")
    left_out = ("bench", "dev", "dmc")  # action repeat needs a newer Gymnasium than the oldest that the library takes
    extras = [text for name, text in config["options.extras_require"].items() if name not in left_out]
    lines = "\n".join([config["options"]["install_requires"], *extras]).split()
    return {each.name: each.specifier for each in map(Requirement, lines) if each.specifier}


def test_the_oldest_versions_are_the_lower_bounds():
    lines = (ROOT / ".ci/oldest.txt").read_text().splitlines()
    pins = {name: Version(pin) for name, pin in (line.split("==") for line in lines if not line.startswith("#"))}
    bounds = requirements().items()
    assert pins == {name: Version(each.version) for name, both in bounds for each in both if each.operator == ">="}


def test_packages_whose_private_names_we_use_stop_before_their_next_minor_release():
    bounds = requirements()
    assert version("torch") in bounds["torch"]
    for name in ("torch", "lightning", "jsonargparse", "gymnasium", "ray"):
        limits = {each.operator: Version(each.version) for each in bounds[name]}
        assert limits["<"].major == limits[">="].major, name
