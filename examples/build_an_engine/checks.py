"""What `tinygrad-rnn grade` marks this assignment by."""

from tinygrad_rnn.grading import EngineAssignment

ASSIGNMENT = EngineAssignment()
