"""A LEAP plugin that joins the viewer's pipes to the Unix socket named by its argument."""

import os
import select
import socket
import sys


def main() -> None:
    with socket.socket(socket.AF_UNIX) as driver:
        driver.connect(sys.argv[1])
        while True:
            from_driver = driver in select.select([driver, sys.stdin], [], [])[0]
            data = os.read(driver.fileno() if from_driver else sys.stdin.fileno(), 65536)
            if not data:
                return
            if from_driver:
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
            else:
                driver.sendall(data)


if __name__ == "__main__":
    main()
