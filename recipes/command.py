"""The command line of the recipes that rebuild weights."""

import argparse
from pathlib import Path

from whosevoice.parallel import count_cores


def parse(description, parts=()):
    """The data folder, the parts to rebuild (by default all), and the number of cores."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(parts) or argparse.SUPPRESS)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    return arguments.data, arguments.parts or parts, count_cores(arguments.jobs)
