"""Reading a walkthrough's frames back."""

from tinygrad_rnn.viz.frames.items import HEIGHT, WIDTH, Table, Words
from tinygrad_rnn.viz.frames.numbers import Numbers
from tinygrad_rnn.viz.frames.slide import Slide
from tinygrad_rnn.viz.scene import Shape, Text


def equations(deck, numbers):
    """The two sides of every a + b = c and a ⊙ b = c that the panels show."""
    for line in (line for frame in deck.frames for panel in frame.panels for line in panel.lines):
        parts = [] if isinstance(line, Words) else [piece.items[-1] for piece in line if piece.items]
        tables = [numbers.total(part.keys, part) for part in parts if isinstance(part, Table)]
        signs = [part.lines[0].text for part in parts if isinstance(part, Text) and part.kind == "sign"]
        if tables and signs[-1:] == ["="]:
            yield tables[0] * tables[1] if signs[0] == "⊙" else sum(tables[:-1]), tables[-1]


def off_the_page(frames):
    """The shapes that stick out of their slide."""
    worked = frames._storyboard.worked
    slides = [Slide(frames._deck, i, Numbers(worked.values, worked.grads), "", ()) for i in range(len(frames))]
    boxes = [item.box for slide in slides for item in slide.scene.items if isinstance(item, Shape)]
    return [box for box in boxes if box.left < 0 or box.right > WIDTH or box.bottom < 0 or box.top > HEIGHT]
