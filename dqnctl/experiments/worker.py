"""How a worker, here or on a cluster, carries out one run among many."""

from dataclasses import replace

from dqnctl import api
from dqnctl.core import user_code
from dqnctl.core.folder import CHECKPOINT, holds_run, refuse_used
from dqnctl.core.progress import Interrupted, Watcher
from dqnctl.core.signals import Signalled, called_exit
from dqnctl.planning.continuation import refuse_stranger
from dqnctl.planning.plan import plan_settings
from dqnctl.training.jobs import Job, Message, Pruned


def carry_out(job: Job, watcher: Watcher) -> Message:
    try:
        if not holds_run(job.folder):
            refuse_used(job.folder)
            plan = replace(plan_settings(job.settings()), asked=job.values)
            return "result", api.start(plan, job.folder.name, job.folder, watcher)
        if not (job.folder / CHECKPOINT).exists():
            return "error", "It has kept only its weights, and cannot go on."
        refuse_stranger(job.folder, job.values)
        return "result", api.resume(job.folder, job.overrides, watcher=watcher)
    except Interrupted as interruption:
        return "result", interruption.result
    except Signalled:  # before the run began
        return "error", None
    except SystemExit as error:
        return "error", str(called_exit(error))
    except Pruned as pruned:
        return "pruned_at", pruned.args[0]
    except Exception as error:
        return "error", user_code.explained(error)
