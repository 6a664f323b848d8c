"""`check(part, backward)` gives the report on "step", "rnn", "model" or "lstm"."""

from tinygrad_rnn.grading.homework import ASSIGNMENT

check = ASSIGNMENT.check
