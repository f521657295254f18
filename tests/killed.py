"""Trains in the folder `killed`, and dies so many seconds after the run is set up: killed.py SECONDS PRESET ..."""

import os
import signal
import sys
import threading

import dqnctl
from dqnctl.training.checkpointer import Checkpointer

seconds, preset, *overrides = sys.argv[1:]
set_up = Checkpointer.__init__


def light_fuse(*arguments):  # just before a new run's folder is made
    threading.Timer(float(seconds), os.kill, (os.getpid(), signal.SIGKILL)).start()
    set_up(*arguments)


Checkpointer.__init__ = light_fuse
dqnctl.train(preset, overrides, "killed", resume=True)
