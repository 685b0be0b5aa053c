"""Names for the policies, and arguments for rules."""

import pytest

from lightning_rl import EnvData, InputError, compare
from lightning_rl.experiments.policies import find_policy
from tests.comparing.envs import SHOP


def steady(obs, amount=1):
    return [amount]


class Steady:
    def __init__(self, amount):
        self.amount = amount

    def __call__(self, obs):
        return [self.amount]


def test_rules_take_arguments_and_names():
    policies = [f"My rule={__name__}:steady", f"{__name__}:steady(amount=2)", f"Most={__name__}:Steady(amount=3)"]
    returns = compare(policies, data=EnvData(SHOP), episodes=5).returns
    assert list(returns) == ["My rule", policies[1], "Most"]
    assert [each.sum() / returns["My rule"].sum() for each in returns.values()] == [1, 2, 3]


@pytest.mark.parametrize("arguments", ["(2)", "(amount=2", "(amount=len('a'))", "(amount=1)(amount=2)", "(**{})"])
def test_arguments_are_named_literals(arguments):
    with pytest.raises(InputError, match="by name, as plain Python values"):
        find_policy(f"{__name__}:steady{arguments}")


def test_an_env_that_is_named_by_its_file_gets_the_right_spelling():
    with pytest.raises(InputError, match="not its file: shop:Shop"):
        EnvData("shop.py:Shop").spaces()
