"""Run a command with loopback as its only network: `unshare -n python tests/offline.py CMD...`."""

import fcntl
import os
import socket
import struct
import sys

SIOCSIFFLAGS, UP_AND_RUNNING = 0x8914, 0x41

if __name__ == "__main__":
    # A new network namespace starts with its loopback down, and `ip` may not be installed.
    fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", UP_AND_RUNNING))
    os.execv(sys.argv[1], sys.argv[1:])
