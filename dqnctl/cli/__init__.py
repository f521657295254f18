"""Parses, calls the library and prints."""

import sys


def _spare_traceback_of_ctrl_c(kind: type[BaseException], *rest: object) -> None:
    if not issubclass(kind, KeyboardInterrupt):
        sys.__excepthook__(kind, *rest)  # type: ignore[arg-type]


sys.excepthook = _spare_traceback_of_ctrl_c  # set before the imports, during which Ctrl-C may come too
