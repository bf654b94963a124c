"""Becomes the program, which lies in the package."""

import os
import sys

from lockstep._library import PACKAGE


def main() -> None:
    program = str(PACKAGE / "bin" / "lockstep")
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
