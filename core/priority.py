"""Helper processes give way to the service."""

import os
import sys

import psutil

BACKGROUND = 10
"""The niceness of work that no session waits for."""


def give_way(niceness: int = BACKGROUND) -> None:
    """Lower this process's priority. Windows has a class only for background work."""
    if sys.platform != "win32":
        os.nice(niceness)
    elif niceness >= BACKGROUND:
        psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
