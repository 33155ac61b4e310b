"""The hook that a CLI starts: `python -I -S hook_client.py SOCKET DENIAL`.

It sends the payload on stdin to the modelbind process and prints the verdict, or DENIAL if none
comes. It runs before every tool call, so it imports only built-in modules.
"""

import _socket
import sys

# Long, to outlast a suspension of modelbind. With the judge's own limit added it must still end
# before the CLI's time-out for hooks, after which a CLI may let the call through.
TIMEOUT = 270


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
    # A complete verdict ends with a newline. Every CLI would allow the call on a truncated one.
    sys.stdout.buffer.write(verdict if verdict.endswith(b"\n") else denial.encode())


if __name__ == "__main__":
    main()
