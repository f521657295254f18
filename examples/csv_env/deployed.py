"""The trained agent as another program would run it, with neither dqnctl nor torch."""

import onnxruntime

session = onnxruntime.InferenceSession("battery.onnx")


def act(observation):
    (actions,) = session.run(["action"], {"observation": observation[None]})
    return actions[0]
