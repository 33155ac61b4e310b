"""The hook that a CLI starts: `python -I -S client.py SOCKET DENIAL`.

It hands the payload to the dispatching process and prints the verdict, or DENIAL if none comes.
It runs before every tool call, so it imports only built-in modules.
"""

import _socket
import posix
import sys

TIMEOUT = 25


def main() -> None:
    address, denial = sys.argv[1:]
    try:
        connection = _socket.socket(_socket.AF_UNIX)
        connection.settimeout(TIMEOUT)
        payload = sys.stdin.buffer.read()
        connection.connect(address)
        connection.sendall(payload)
        connection.shutdown(_socket.SHUT_WR)
        verdict = b"".join(iter(lambda: connection.recv(65536), b""))
    except Exception:
        verdict = b""
    # A whole verdict ends with a newline; every CLI takes a broken one for consent.
    sys.stdout.buffer.write(verdict if verdict.endswith(b"\n") else denial.encode())


if __name__ == "__main__":
    main()
    sys.stdout.flush()
    posix._exit(0)  # an orderly exit would be a tenth of our time
