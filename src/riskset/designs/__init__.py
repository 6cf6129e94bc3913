"""Each design's stages, from a table to its estimates. A design's module exports `DESIGN`."""

from importlib import import_module

from riskset.designs.stages import Design
from riskset.spec.load import DESIGNS
from riskset.spec.study import Study


def design_of(study: Study) -> Design:
    design: Design = import_module(f"{__name__}.{DESIGNS[study.design]}").DESIGN(study)
    return design
