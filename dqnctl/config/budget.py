"""How schedules relate to the budget: shares of the run, and what becomes of them when the budget grows."""

from dqnctl.config.kinds import schedules_in
from dqnctl.config.merge import Settings

LEARNING_RATE = "learner.optimizer.lr"


def in_steps(length: int | str, budget: int) -> int:
    return length if isinstance(length, int) else max(1, round(float(length.rstrip("%")) / 100 * budget))


def lengths_for_more_steps(settings: Settings, under_way: bool) -> dict[str, int | str]:
    """The lengths that inherited schedules need, by dotted key, if a later layer has raised the budget.

    The learning rate must not be 0 in the added steps. Other schedules of a run that is under way keep their length
    in steps, since a longer one would take exploration back up.
    """
    raised = settings.provenance.get("run.steps")
    if not raised or raised.inherited >= settings.config.run.steps:
        return {}
    lengths: dict[str, int | str] = {}
    for key, schedule in schedules_in(settings.config):
        source, steps = settings.provenance.get(f"{key}.steps"), in_steps(schedule.steps, raised.inherited)
        if source and source.rank >= raised.rank:
            continue
        if key != LEARNING_RATE and under_way:
            lengths[f"{key}.steps"] = steps
        elif key == LEARNING_RATE and schedule.end == 0 and steps <= raised.inherited:
            is_left_behind = raised.replaces and isinstance(schedule.steps, int)  # a share grows by itself
            if under_way or is_left_behind:
                lengths[f"{key}.steps"] = "100%"
    return lengths
