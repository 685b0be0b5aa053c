import torch

from lightning_rl import PPO, EnvData
from lightning_rl.training.updater import FEWEST_PIECES, PIECE_ROWS
from tests.helpers import tiny


def test_few_rows_follow_many_into_pieces_whatever_came_in_earlier_rounds(interpreted):
    """Or a resumed run would round otherwise than an unbroken one."""
    agent, sizes = tiny(PPO), []
    agent.prepare(EnvData("CartPole-v1"))
    agent.updater.compile(True)

    def total(*columns):
        sizes.append(len(columns[0]))
        return [sum(columns) * 2]

    many, few = torch.randn(FEWEST_PIECES * PIECE_ROWS + 5), torch.randn(7)
    torch.testing.assert_close(agent.updater.in_pieces(total, [many, many]), [4 * many])
    torch.testing.assert_close(agent.updater.in_pieces(total, [few]), [2 * few])
    assert set(sizes) == {PIECE_ROWS}
