"""Each number and link of the drawn grid, beside the oracle's. Each function yields the differences, in words."""

import re
from collections import defaultdict
from itertools import permutations, product

from numpy.linalg import norm

from tests.programs.layers import HIDDEN, Place
from tests.programs.oracle import Port
from tests.viz.dot import NUMBER, ends_in, statements

NOISE = 1e-12  # a gradient below this is a 0 with rounding errors


def shows(text, value):
    if abs(value) >= NOISE:
        return ends_in(text, value)
    numbers = re.findall(NUMBER, text)
    return bool(numbers) and abs(float(numbers[-1])) < 2 * NOISE


def shows_all(texts, values):
    """Whether each text shows a value of its own, and only zeros are left over."""
    for order in permutations(values):
        shown, left = order[: len(texts)], order[len(texts) :]
        if len(shown) == len(texts) and all(map(shows, texts, shown)) and all(value < NOISE for value in left):
            return True
    return False


class Grid:
    """A figure of the run, drawn for the loss of one column or, with None, for the whole."""

    def __init__(self, figure, oracle, loss):
        self.oracle, self.recipe, self.loss = oracle, oracle.recipe, loss
        self.boxes, self.forward = {}, set()
        self.arrows = defaultdict(list)  # the gradients' tooltips, by the box that sends them and where they end
        for item in statements(figure):
            classes = item.attributes.get("class", "").split()
            if not item.head:
                self.boxes[item.name] = item
            elif "gradient" in classes:
                kind = item.head.split("_")[0]
                end = kind if kind in ("stop", "start", "input") else item.head
                self.arrows[item.name, end].append(item.attributes["tooltip"].split()[-1])
            elif all(name.startswith(("cell_", "output_")) for name in (item.name, item.head)):
                self.forward.add((item.name, item.head))

    def name(self, box):
        """Of a cell's place, or of a loss's column."""
        if not isinstance(box, Place):
            return f"output_{box}"
        reversals = self.recipe.reversals
        return f"cell_{box.layer * len(reversals) + reversals.index(box.reverse)}_{box.column}"

    def _named(self, prefix):
        return {name for name in self.boxes if re.fullmatch(rf"{prefix}(_\d+)+", name)}

    def _line(self, name, start, value):
        lines = self.boxes[name].lines if name in self.boxes else []
        line = next((line for line in lines if line.startswith(start)), "")
        if not shows(line, value):
            yield f"{name} should show {start} {value:.3g}, but says {lines}"

    def compare_boxes(self):
        oracle = self.oracle
        cells = {self.name(place) for place, _ in oracle.run.computed}
        if self._named("cell") != cells:
            yield f"the cells should be {sorted(cells)}, but are {sorted(self._named('cell'))}"
            return
        for place, lane in oracle.run.computed:
            yield from self._line(self.name(place), f"d{lane}", norm(oracle.gradient((place, lane), self.loss)))
        for name in sorted(self._named("output") - set(map(self.name, oracle.step_losses))):
            yield f"{name} is drawn, but that step has no loss"
        for column, loss in oracle.step_losses.items():
            if loss.item() or self.name(column) in self.boxes:
                yield from self._line(self.name(column), "L", loss.item())

    def compare_shares(self, weight, places):
        for place in places:
            yield from self._line(self.name(place), "dW", norm(self.oracle.share(weight, place.column, self.loss)))

    def compare_links(self):
        links = self.oracle.links(self.loss)
        yield from self._compare_forward(links)
        readings = self._readings(links)
        for ends in sorted(readings.keys() | self.arrows.keys()):
            texts, choices = self.arrows.get(ends, []), readings.get(ends, [[]])
            if not any(shows_all(texts, values) for values in choices):
                wanted = " or ".join(str([float(f"{value:.3g}") for value in values]) for values in choices)
                yield f"the gradients from {ends[0]} to {ends[1]} should be {wanted}, but are {texts}"

    def _compare_forward(self, links):
        allowed = self._links_through_argmax(links)
        for link, grad in links.items():
            target = self.name(link.port.reader)
            ways = {(self.name(link.source), target)}
            if self._is_fed_back(link):
                ways.add((self.name(link.source.column), target))
            allowed |= ways
            if norm(grad) >= NOISE and not ways & self.forward:
                yield f"the link from {self.name(link.source)} to {target} is missing"
        for source, target in sorted(self.forward - allowed):
            yield f"a link from {source} to {target} is drawn, but the program has none"

    def _links_through_argmax(self, links):
        """From an output, or from the cells that it reads, to the next step's lowest cell."""
        if self.recipe.feedback != "argmax":
            return set()
        allowed, columns = set(), self.recipe.parts[-1]
        read = {link.source for link in links if link.port.role == "loss"}
        for column in columns[:-1]:
            sources = [place for place in read if place.column == column or place.column < columns.start]
            allowed |= {(self.name(source), self.name(Place(0, False, column + 1))) for source in [column, *sources]}
        return allowed

    def _is_fed_back(self, link):
        is_input = link.port.role == "input" and link.source.column < link.port.reader.column
        return self.recipe.feedback == "output" and is_input

    def _is_cut(self, link):
        reader = link.port.reader
        column = reader.column if isinstance(reader, Place) else reader
        return not any(link.source.column in chunk and column in chunk for chunk in self.recipe.chunks)

    def _readings(self, links):
        """For the arrows between each two ends, the lists of numbers that would be right."""
        bundles, from_outputs = defaultdict(dict), defaultdict(dict)
        for link, grad in links.items():
            target = self.name(link.port.reader)
            if self._is_fed_back(link) and (self.name(link.source.column), target) in self.forward:
                from_outputs[link.port][link] = grad
            else:
                bundles[target, self.name(link.source), self._is_cut(link)][link] = grad

        readings = defaultdict(lambda: [[]])

        def add(ends, choices):
            readings[ends] = [old + new for old, new in product(readings[ends], choices)]

        for (target, source, is_cut), bundle in bundles.items():
            add((target, "stop" if is_cut else source), _apart_or_added(bundle, self.recipe.attention != "none"))
        for port, bundle in from_outputs.items():
            # Drawn from the output, the gradient is that of the output or of the states behind it.
            output, is_cut = self.name(port.reader.column - 1), self._is_cut(next(iter(bundle)))
            choices = [[norm(grad) for grad in bundle.values()], [norm(self.oracle.gradient(port, self.loss))]]
            add((self.name(port.reader), "stop" if is_cut else output), choices)
        self._add_what_no_cell_made(readings, links)
        return dict(readings)

    def _add_what_no_cell_made(self, readings, links):
        """Arrows to a start or an input may be left out. Inside a warm-up, a 0 may end at a stop."""
        from_cells = {link.port for link in links}
        for place in {place for place, _ in self.oracle.run.computed}:
            name = self.name(place)
            ports = [port for port in self.oracle.run.ports if port.reader == place and port.role == "state"]
            starts = [norm(self.oracle.gradient(port, self.loss)) for port in ports if port not in from_cells]
            readings[name, "start"] = [[], starts, starts[:1]]

            grad = self.oracle.gradient(Port(place, "input"), self.loss)
            readings[name, "input"] = [[], [norm(grad)]]
            if self.recipe.attention == "into the cell":  # the input without the context
                readings[name, "input"].append([norm(grad[:, :-HIDDEN])])
            if place.column < self.recipe.warm_up:
                readings[name, "stop"] = [[0] * (len(ports) + self.recipe.depth)]


def _apart_or_added(bundle, has_attention):
    """Each link between two boxes has its own arrow, but a query, h[t−2] or a fed-back output may join another."""
    choices = [[norm(grad) for grad in bundle.values()]]
    for guest, host in permutations([link for link in bundle if link.lane == "h"], 2):
        is_two_back = guest.port.role == "state" and guest.port.part == 1
        if guest.port.role == "query" or is_two_back or (guest.port.role == "input" and not has_attention):
            others = [norm(grad) for link, grad in bundle.items() if link not in (guest, host)]
            choices.append([norm(bundle[guest] + bundle[host]), *others])
    return choices
