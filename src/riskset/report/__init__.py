"""Renderers of results: the terminal, the HTML page, CI formats and the output folder."""
