"""Races Tercel on models with weights of 8 or 4 bits, whose activations are quantized as they run.

The dense stacks are TFLite files, named for the form of their weights and the rows of their input. In brackets is the
peer's figure over Tercel's: above 1, Tercel leads. The floor, for one row, is the time of one read of the weights.
"""

import argparse
import sys

from main import parse_arguments, race_suite
from suite import DYNAMIC_SUITE

if __name__ == "__main__":
    parser = argparse.ArgumentParser("bench/run dynamic.py", description=__doc__)
    sys.exit(race_suite(parse_arguments(parser, DYNAMIC_SUITE)))
