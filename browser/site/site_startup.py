"""Runs in the site's kernel before the first cell, and makes up for the packages that cannot be installed there."""

import importlib.util

import svg_plots
from IPython import get_ipython

from tinygrad_rnn import viz


def show_without_pip(shell, kind, error, traceback, tb_offset=None):
    if "pip install" in str(error):
        error = ImportError(
            "This needs a package that the site does not have, so do it on your own computer. "
            "Here, save a figure as .svg, and a player as .html."
        )
    shell.showtraceback((type(error), error, traceback), tb_offset=tb_offset)


get_ipython().set_custom_exc((ImportError,), show_without_pip)
if not importlib.util.find_spec("matplotlib"):
    viz.plot_gradient_norms = svg_plots.plot_gradient_norms
    viz.plot_loss_to_step = svg_plots.plot_loss_to_step
