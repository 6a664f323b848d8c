// Painting what player.py packs, as slide.py does for slides. Text only ever goes in as text, never as markup.

/**
 * The items are those of items.py and scene.py.
 * @typedef {[number, number]} Point  y grows upward
 * @typedef {{x: number, y: number, width: number, height: number}} Box  by its centre
 * @typedef {{text: string, size: number, colour: string, bold: boolean}} Line
 * @typedef {"solid" | "dashed" | "dotted"} Dashes
 * @typedef {{type: "Shape", box: Box, kind: string, lines: Line[], fill: string | null, outline: string | null,
 *   pen: number, dashes: Dashes, form: string}} Shape
 * @typedef {{type: "Text", at: Point, lines: Line[], kind: string, align: string}} Label
 * @typedef {{type: "Arrow", path: Point[], kind: string, width: number, colour: string, dashes: Dashes, meaning: string}} Arrow
 * @typedef {{type: "Table", box: Box, columns: number, numbers: [power: number, written: string], texts: string[],
 *   darkest: number, colours: [positive: string, negative: string], label: string, meaning: string}} Table
 * @typedef {{type: "Hint", box: Box, meaning: string, cell: string | null, loss: string | null}} Hint
 * @typedef {Shape | Label | Arrow | Table | Hint} Item
 * @typedef {({text: string, kind: string} | {width: number, height: number, items: Item[]}[])[]} Panel
 */

const [FONT_SIZE, LINE_HEIGHT, SHADES, BEHIND_NUMBERS, INK] = [16, 21, 16, 0.3, "#1B1F27"];
const DASHES = { solid: "none", dashed: "6 4", dotted: "1 4" };

/** @type {WeakMap<Element, (point?: Point) => string>} What each means at a point, in fractions of its box, or as a whole. */
const meanings = new WeakMap();

/** @type {(text: string) => string[]} Every second part is a subscript; text.py has the two marks. */
const parts = (text) => text.replaceAll("\x0f", "\x0e").split("\x0e");

/** @type {(parent: Element, tag: string, attributes: Record<string, string | number>) => SVGElement} */
function addSvg(parent, tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return parent.appendChild(element);
}

/** @type {(parent: Element, tag: string, className?: string) => HTMLElement} */
function addHtml(parent, tag, className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className }));
}

/** @type {(element: Element, text: string) => void} */
function write(element, text) {
  element.replaceChildren();
  parts(text).forEach((part, i) => {
    const shift = i % 2 ? { dy: 4, class: "sub" } : { dy: i ? -4 : 0, class: "" };
    (element instanceof SVGElement ? addSvg(element, "tspan", shift) : addHtml(element, i % 2 ? "sub" : "span")).append(part);
  });
}

/** @type {(parent: HTMLElement, panel: Panel) => void} */
function paintPanel(parent, panel) {
  parent.replaceChildren();
  for (const block of panel) {
    const element = Array.isArray(block) ? addHtml(parent, "div", "equation") : addHtml(parent, "p", block.kind);
    if (!Array.isArray(block)) write(element, block.text);
    for (const { width, height, items } of Array.isArray(block) ? block : []) {
      const painter = new Painter(addSvg(element, "svg", { viewBox: `0 0 ${width} ${height}`, style: `--width: ${width}` }));
      for (const item of items) painter.item(item);
    }
  }
}

class Painter {
  /**
   * @param {Element} svg  to paint into
   * @param {number} stretch  widens all but the text
   */
  constructor(svg, stretch = 1) {
    this.svg = svg;
    this.stretch = stretch;
  }

  /** @param {Box} box */
  rectangle({ x, y, width, height }) {
    return { x: (x - width / 2) * this.stretch, y: -y - height / 2, width: width * this.stretch, height };
  }

  /** @param {Item} item */
  item(item) {
    if (item.type === "Shape") this.shape(item);
    else if (item.type === "Text") this.text(item.at, item.lines[0], item.kind, item.align);
    else if (item.type === "Arrow") this.arrow(item);
    else if (item.type === "Table") new Painter(addSvg(this.svg, "g", { class: "table" }), this.stretch).table(item);
    else this.hint(item);
  }

  /** @param {Shape} shape */
  shape({ box, kind, lines, fill, outline, pen, dashes, form }) {
    const look = { fill: fill ?? "none", stroke: outline ?? "none", "stroke-width": pen, "stroke-dasharray": DASHES[dashes] };
    const rx = form === "rounded" ? Math.min(12, box.height / 3) : 0;
    addSvg(this.svg, "rect", { ...this.rectangle(box), ...look, rx, class: kind });
    if (lines.length) this.text([box.x, box.y], lines[0], "name");
  }

  /** @type {(at: Point, line: {text: string} & Partial<Line>, kind: string, align?: string) => void} */
  text([x, y], { text, colour = INK, bold }, kind, align) {
    const place = { x: x * this.stretch, y: -y, "text-anchor": align === "left" ? "start" : "middle" };
    const look = { fill: colour, "font-size": FONT_SIZE, "font-weight": bold ? "bold" : "normal" };
    write(addSvg(this.svg, "text", { ...place, ...look, class: kind }), text);
  }

  /** @param {Arrow} arrow */
  arrow({ path, kind, width, colour, dashes, meaning }) {
    const points = path.map(([x, y]) => [x * this.stretch, -y]);
    const [[fromX, fromY], [x, y]] = points.slice(-2);
    const distance = Math.hypot(x - fromX, y - fromY) || 1;
    const length = Math.min(7 + 1.2 * width, distance);
    const [dx, dy] = [((x - fromX) / distance) * length, ((y - fromY) / distance) * length];
    const line = [...points.slice(0, -1), [x - dx, y - dy]];
    const tip = [[x, y], [x - dx - dy / 2, y - dy + dx / 2], [x - dx + dy / 2, y - dy - dx / 2]];

    const group = addSvg(this.svg, "g", { class: kind });
    const pen = { stroke: colour, "stroke-width": width, "stroke-dasharray": DASHES[dashes] };
    addSvg(group, "polyline", { points: line.join(" "), fill: "none", ...pen });
    addSvg(group, "polygon", { points: tip.join(" "), fill: colour });
    if (!meaning) return;
    const target = addSvg(group, "polyline", { points: points.join(" "), fill: "none", stroke: "transparent", "stroke-width": 14 });
    meanings.set(target, () => meaning);
  }

  /** @param {Hint} hint */
  hint({ box, meaning, cell, loss }) {
    const button = { role: "button", tabindex: 0, [cell ? "data-cell" : "data-loss"]: cell ?? loss ?? "" };
    const attributes = { ...this.rectangle(box), rx: 12, class: "target", "aria-label": parts(meaning).join("") };
    meanings.set(addSvg(this.svg, "rect", cell || loss ? { ...attributes, ...button } : attributes), () => meaning);
  }

  /** @param {Table} table */
  table({ box, columns, numbers: [power, written], texts, darkest, colours: [positive, negative], label, meaning }) {
    const values = written.replaceAll("inf", "Infinity").split(" ").map((number) => Number(number) * 10 ** power);
    const [rows, gap] = [values.length / columns, texts.length ? 1 : 0];
    const [width, height] = [box.width / columns, box.height / rows];
    const shades = addSvg(this.svg, "g", {});
    this.text([box.x, box.y + (box.height + LINE_HEIGHT) / 2], { text: label, colour: positive }, "label");

    /** @type {Map<string, string>} One path for each shade, since a heat map has thousands of elements. */
    const outlines = new Map();
    values.forEach((value, i) => {
      const x = box.x + width * ((i % columns) - (columns - 1) / 2);
      const y = box.y - height * (Math.floor(i / columns) - (rows - 1) / 2);
      const shade = Number.isFinite(value) ? Math.round(SHADES * Math.min(Math.abs(value) / (darkest || 1), 1)) / SHADES : 1;
      const colour = Number.isFinite(value) ? (value < 0 ? negative : positive) : INK;
      const look = texts.length ? `${positive} ${0.06 + BEHIND_NUMBERS * shade}` : `${colour} ${shade}`;
      const square = this.rectangle({ x, y, width: width - gap, height: height - gap });
      outlines.set(look, `${outlines.get(look) ?? ""}M${square.x} ${square.y}h${square.width}v${square.height}h${-square.width}z`);
      if (texts.length) this.text([x, y], { text: texts[i] }, "number");
    });
    for (const [look, d] of outlines) {
      const [fill, opacity] = look.split(" ");
      addSvg(shades, "path", { d, class: "heat", fill, "fill-opacity": opacity });
    }

    const shown = (/** @type {number} */ x) => String(Number(x.toPrecision(4))).replaceAll("-", "−");
    const access = { tabindex: this.svg.closest("#board") ? -1 : 0, role: "img", "aria-label": parts(meaning).join("") };
    const target = addSvg(this.svg, "rect", { ...this.rectangle(box), ...access, class: texts.length ? "target" : "target map" });
    meanings.set(target, (point) => {
      if (!point) return `${meaning}: ${values.slice(0, 16).map(shown).join(", ")}${values.length > 16 ? ", …" : ""}`;
      const [column, row] = [columns, rows].map((count, axis) => Math.max(0, Math.min(Math.floor(point[axis] * count), count - 1)));
      const place = rows === 1 || columns === 1 ? row + column : `${row}, ${column}`;
      return `${meaning}. Element [${place}] ${texts.length ? "=" : "≈"} ${shown(values[row * columns + column])}`;
    });
  }
}
