"""Ends its process group and removes a folder when its standard input closes.

The kernel closes that pipe however the parent ends, `kill -9` included. This file is run as a
script, so it imports only the standard library.
"""

import os
import shutil
import signal
import sys


def keep(folder: str) -> None:
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    sys.stdin.buffer.read()
    group = os.getpgrp()
    if os.fork():
        os.wait()
        return
    os.setsid()  # step outside the group, so as to outlive it and tidy up
    os.killpg(group, signal.SIGKILL)
    for _ in range(2):  # a dying process may write one last file
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    keep(sys.argv[1])
