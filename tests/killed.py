"""Trains in the folder `killed`, and dies so many seconds after the run is set up: killed.py SECONDS PRESET ..."""

import os
import signal
import sys
import threading

import dqnctl
from dqnctl.core.signals import DeferredSignals

seconds, preset, *overrides = sys.argv[1:]
enter = DeferredSignals.__enter__


def light_fuse(signals):  # just before a new run's folder is made
    threading.Timer(float(seconds), os.kill, (os.getpid(), signal.SIGKILL)).start()
    return enter(signals)


DeferredSignals.__enter__ = light_fuse
dqnctl.train(preset, overrides, "killed", resume=True)
