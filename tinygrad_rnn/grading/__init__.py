"""Set and mark a course's work on backpropagation.

Start at grader, which judges one backward pass. It runs the code (submission), finds the right gradients (key, by
differences or by a model), compares the two (trials), says where they differ (places), and writes that up (report).
To name a mistake it must know the model: equations and backward hold the textbook ones, model fits one to the
student's arrays, layouts and recognition find which the code computes, and naming tries each of the mistakes on it.

On top of that, an assignment has parts, and homework is the ready one. engine checks a student's Tensor with probes.
marking marks a class on either: it finds the work (handed_in), and runs it in a worker that process looks after.
exercise draws an exam question, and exam writes it out.
"""

from .assignment import Assignment, Part
from .engine import EngineAssignment, check_engine
from .grader import grade

__all__ = ["Assignment", "EngineAssignment", "Part", "check_engine", "grade"]
