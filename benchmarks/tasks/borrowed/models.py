"""Models of Gymnasium's and MiniGrid's envs, for planning.py."""

HEADINGS = ((1, 0), (0, 1), (-1, 0), (0, -1))


class Table:
    """Of a toy-text env, from its own transition table."""

    def __init__(self, env):
        self.env, self.action_space, self.horizon = env.unwrapped, env.action_space, env.spec.max_episode_steps

    @property
    def state(self):
        return int(self.env.s)

    def outcomes(self, state, action):
        for probability, successor, reward, ends in self.env.P[state][action]:
            yield probability, None if ends else successor, reward


class DoorKey:
    """MiniGrid's reward falls with each step, so the shortest path is the best. That never drops the key."""

    def __init__(self, env):
        self.env, self.action_space, self.horizon = env.unwrapped, env.action_space, env.unwrapped.max_steps

    @property
    def state(self):
        env = self.env
        things = frozenset(
            (divmod(index, env.width)[::-1], thing.type)
            for index, thing in enumerate(env.grid.grid)
            if thing and not (thing.type == "door" and thing.is_open)
        )
        return tuple(map(int, env.agent_pos)), int(env.agent_dir), things

    def outcomes(self, state, action):
        place, heading, things = state
        ahead = place[0] + HEADINGS[heading][0], place[1] + HEADINGS[heading][1]
        kinds = dict(things)
        match self.env.actions(action).name, kinds.get(ahead):
            case "left", _:
                yield 1.0, (place, (heading - 1) % 4, things), -1
            case "right", _:
                yield 1.0, (place, (heading + 1) % 4, things), -1
            case "forward", None:
                yield 1.0, (ahead, heading, things), -1
            case "forward", "goal":
                yield 1.0, None, -1
            case "pickup", "key":
                yield 1.0, (place, heading, things - {(ahead, "key")}), -1
            case "toggle", "door" if "key" not in kinds.values():
                yield 1.0, (place, heading, things - {(ahead, "door")}), -1
