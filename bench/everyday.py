"""Races Tercel on small models of many kinds, as people publish them, and on two that speak.

In brackets is the peer's figure over Tercel's: above 1, Tercel leads.
"""

import argparse
import sys

from engines import ALL_PEERS
from main import parse_arguments, race_suite
from suite import EVERYDAY_SUITE

if __name__ == "__main__":
    parser = argparse.ArgumentParser("bench/run everyday.py", description=__doc__)
    sys.exit(race_suite(parse_arguments(parser, EVERYDAY_SUITE, ALL_PEERS)))
