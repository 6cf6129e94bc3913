"""Simulated trials and study files for the tests of `design: visits`."""

import runpy

import numpy as np

from support import ROOT

SIMULATE = runpy.run_path(str(ROOT / "benchmarks/validation/visits.py"))
CONTRAST = {"group": "treated vs control", "time": 4}


def simulate(name, n=200, seed=1):
    return SIMULATE[name](np.random.default_rng(seed), n)


TRIAL = simulate("gaussian_dropout")[1]
BINARY = simulate("binomial_intermittent")[1]


def study(response="formula: arm", outcome="arm * week", latent="effects: 1", more="", data="", arm="", top=""):
    method = f"shared_parameter, response: {{{response}}}" if response else "pattern_mixture"
    return f"""
        design: visits
        data: {{subject: id, {data}}}
        timing: {{index: week, visits: [0, 1, 2, 3, 4], baseline: [arm, risk]}}
        treatment: {{column: arm, {arm}}}
        outcome: {{value: y}}
        {top}
        analyses:
          fit: {{method: {method}, outcome: "{outcome}", latent: {{{latent}}}, {more}}}
        """


def rules(result):
    return {finding.rule for finding in result.audit.findings}
