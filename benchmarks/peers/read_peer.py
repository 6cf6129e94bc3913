"""The baseline of the audit: read_peer.py cohort.csv."""

import sys

import polars as pl

print(pl.read_csv(sys.argv[1]).height, "rows")
