"""Grade a backward pass written in plain NumPy, and say what the mistake was.

Start at grader. It runs the code (submission), finds the right gradients (answers), compares the two (trials),
says where they differ (places), and writes that up (report). To name a mistake it must know the model: equations
holds the textbook ones, model fits one to the student's arrays, layouts and recognition find which the code computes,
and mistakes tries each classic mistake on it.
"""
