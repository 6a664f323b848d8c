"""Guessing what nobody declared. Where two readings fit, the guess comes with a doubt that names the line to add."""
