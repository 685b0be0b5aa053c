"""Play a game of OpenSpiel in the terminal, against a trained agent in all the other seats.

python examples/play_against.py runs/kuhn --seat 1
"""

import argparse
import sys

from lightning_rl import load
from lightning_rl.envs.games.open_spiel import OpenSpielEnv
from lightning_rl.utils.errors import LightningRLError


def ask(env, seat):
    position, kind = env.position, env.game.get_type()
    if env.metadata["perfect_information"]:
        print(position)
    elif kind.provides_observation_string:  # the whole position would show the others' cards
        print(position.observation_string(seat))
    else:
        print(position.information_state_string(seat))
    allowed = {str(action): position.action_to_string(action) for action in position.legal_actions()}
    while (typed := input(f"Your move ({', '.join(map(': '.join, allowed.items()))}): ").strip()) not in allowed:
        print(f"Type one of {', '.join(allowed)}.")
    return int(typed)


def play(policy, env, seat):
    env.reset()
    while not env.position.is_terminal():
        obs, reward, _, _, info = env.last()
        if (name := env.agent_selection) == env.possible_agents[seat]:
            action = ask(env, seat)
        else:
            action = policy(obs, reward, action_mask=info["action_mask"], agent=name)
            if env.metadata["perfect_information"]:
                print(f"{name} plays {env.position.action_to_string(action)}.")
        env.step(action)
    returns = env.position.returns()
    own, best_other = returns.pop(seat), max(returns)
    print(env.position)
    print("You win" if own > best_other else "You lose" if own < best_other else "A draw", f"with a return of {own:g}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a run folder or a checkpoint")
    parser.add_argument("--seat", type=int, default=0, help="yours, counting from 0")
    arguments = parser.parse_args()
    try:
        agent = load(arguments.run)
        settings = agent.provenance.trained_on["settings"]
        kind, _, game = str(settings["env"]).partition(":")
        if kind != "openspiel":
            parser.error(f"The run learned {settings['env']}. Train one with --data.env openspiel:GAME.")
        env = OpenSpielEnv(game, **settings["env_kwargs"] or {})
        if not 0 <= arguments.seat < len(env.possible_agents):
            parser.error(f"The seats are 0 to {len(env.possible_agents) - 1}.")
        play(agent.policy(), env, arguments.seat)
    except LightningRLError as error:
        sys.exit(str(error))
    except (EOFError, KeyboardInterrupt):
        sys.exit("\nThe game was left unfinished.")


if __name__ == "__main__":
    main()
