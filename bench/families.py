"""Races Tercel on networks of six families that its kernels and rules were not tuned on.

In brackets is the peer's figure over Tercel's: above 1, Tercel leads.
"""

import argparse
import sys

from main import parse_arguments, race_suite
from suite import FAMILIES_SUITE

if __name__ == "__main__":
    parser = argparse.ArgumentParser("bench/run families.py", description=__doc__)
    sys.exit(race_suite(parse_arguments(parser, FAMILIES_SUITE)))
