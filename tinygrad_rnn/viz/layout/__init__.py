"""The one layout of the grid, for figures, slides and the player. It reads only a run's plain data.

`slots` says what lies where, `boxes` places that for given `Sizes`, and `wiring` routes the links between the boxes.
"""
