// Painting what player.py packs, as slide.py does for slides. Text only ever goes in as text, never as markup.

/**
 * The items are those of items.py and scene.py.
 * @typedef {[number, number]} Point  y grows upward
 * @typedef {{x: number, y: number, width: number, height: number}} Box  by its centre
 * @typedef {{text: string, size: number, colour: string, bold: boolean}} Line
 * @typedef {"solid" | "dashed" | "dotted"} Dashes
 * @typedef {{type: "Shape", box: Box, kind: string, lines: Line[], fill: string | null, outline: string | null,
 *   pen: number, dashes: Dashes, form: string}} Shape
 * @typedef {{type: "Text", at: Point, lines: Line[], kind: string, align: "left" | "centre" | "right"}} Label
 * @typedef {{type: "Arrow", path: Point[], kind: string, width: number, colour: string, dashes: Dashes, meaning: string}} Arrow
 * @typedef {{type: "Table", box: Box, columns: number, numbers: [power: number, written: string], texts: string[],
 *   darkest: number, is_gradient: boolean, label: string, meaning: string}} Table
 * @typedef {{type: "Hint", box: Box, meaning: string, cell: string | null, loss: string | null}} Hint
 * @typedef {Shape | Label | Arrow | Table | Hint} Item
 * @typedef {({text: string, kind: string} | {width: number, items: Item[], height: number}[])[]} Panel
 * @typedef {{heatColours: [positive: string, negative: string][], ink: string, dark: Record<string, string>}} Palette
 */

const [FONT_SIZE, LINE_HEIGHT, SHADES, BEHIND_NUMBERS] = [16, 21, 16, 0.3];
const DASHES = { solid: "none", dashed: "6 4", dotted: "1 4" };
const DARK = matchMedia("(prefers-color-scheme: dark)");

/**
 * What each element means: at a point, given as fractions of its width and height, or else as a whole.
 * @type {WeakMap<Element, (point?: Point) => string>}
 */
const meanings = new WeakMap();

/**
 * @param {Element} parent
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 */
function addSvg(parent, tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return parent.appendChild(element);
}

/**
 * @param {Element} parent
 * @param {string} tag
 * @param {string} className
 */
function addHtml(parent, tag, className, text = "") {
  const element = Object.assign(document.createElement(tag), { className });
  write(element, text);
  return parent.appendChild(element);
}

/**
 * Every second part is a subscript; text.py has the two marks.
 * @param {string} text
 */
function parts(text) {
  return text.replaceAll("\x0f", "\x0e").split("\x0e");
}

/**
 * @param {Element} element
 * @param {string} text
 */
function write(element, text) {
  element.replaceChildren();
  parts(text).forEach((part, i) => {
    if (element instanceof SVGElement) {
      const look = i % 2 ? { dy: 4, class: "sub" } : { dy: i ? -4 : 0, class: "" };
      addSvg(element, "tspan", look).textContent = part;
    } else {
      element.append(i % 2 ? Object.assign(document.createElement("sub"), { textContent: part }) : part);
    }
  });
}

class Painter {
  /**
   * @param {Palette} palette
   * @param {number} stretch  widens all but the text
   */
  constructor(palette, stretch = 1) {
    this.palette = palette;
    this.stretch = stretch;
  }

  /** @param {string | null} light */
  colour(light) {
    return light ? (DARK.matches ? this.palette.dark[light] : light) : "none";
  }

  /** @param {Box} box */
  rectangle({ x, y, width, height }) {
    return { x: (x - width / 2) * this.stretch, y: -y - height / 2, width: width * this.stretch, height };
  }

  /**
   * @param {HTMLElement} parent
   * @param {Panel} panel
   */
  panel(parent, panel) {
    for (const block of panel) {
      const element = Array.isArray(block) ? addHtml(parent, "div", "equation") : addHtml(parent, "p", block.kind, block.text);
      for (const { width, height, items } of Array.isArray(block) ? block : []) {
        const piece = addSvg(element, "svg", { viewBox: `0 0 ${width} ${height}`, style: `--width: ${width}` });
        for (const item of items) this.item(piece, item);
      }
    }
  }

  /**
   * @param {Element} svg
   * @param {Item} item
   */
  item(svg, item) {
    if (item.type === "Shape") this.shape(svg, item);
    else if (item.type === "Text") this.lines(svg, item.at, item.lines, item.kind, item.align);
    else if (item.type === "Arrow") this.arrow(svg, item);
    else if (item.type === "Table") this.table(svg, item);
    else this.hint(svg, item);
  }

  /**
   * @param {Element} svg
   * @param {Shape} shape
   */
  shape(svg, { box, kind, lines, fill, outline, pen, dashes, form }) {
    const look = { fill: this.colour(fill), stroke: this.colour(outline), "stroke-width": pen };
    const rx = form === "rounded" ? Math.min(12, box.height / 3) : 0;
    addSvg(svg, "rect", { ...this.rectangle(box), ...look, rx, class: kind, "stroke-dasharray": DASHES[dashes] });
    this.lines(svg, [box.x, box.y], lines, "name");
  }

  /**
   * @param {Element} svg
   * @param {Point} at
   * @param {Line[]} lines
   * @param {string} kind
   * @param {Label["align"]} align
   */
  lines(svg, [x, y], lines, kind, align = "centre") {
    const anchor = { left: "start", centre: "middle", right: "end" }[align];
    lines.forEach(({ text, size, colour, bold }, rank) => {
      const place = { x: x * this.stretch, y: -y + LINE_HEIGHT * (rank - (lines.length - 1) / 2), "text-anchor": anchor };
      const look = { fill: this.colour(colour), "font-size": size, "font-weight": bold ? "bold" : "normal" };
      write(addSvg(svg, "text", { ...place, ...look, class: kind }), text);
    });
  }

  /**
   * @param {Element} svg
   * @param {Arrow} arrow
   */
  arrow(svg, { path, kind, width, colour, dashes, meaning }) {
    const points = path.map(([x, y]) => [x * this.stretch, -y]);
    const [[fromX, fromY], [x, y]] = points.slice(-2);
    const distance = Math.hypot(x - fromX, y - fromY) || 1;
    const length = Math.min(7 + 1.2 * width, distance);
    const [dx, dy] = [((x - fromX) / distance) * length, ((y - fromY) / distance) * length];
    const line = [...points.slice(0, -1), [x - dx, y - dy]];
    const tip = [[x, y], [x - dx - dy / 2, y - dy + dx / 2], [x - dx + dy / 2, y - dy - dx / 2]];

    const group = addSvg(svg, "g", { class: kind });
    const pen = { stroke: this.colour(colour), "stroke-width": width, "stroke-dasharray": DASHES[dashes] };
    addSvg(group, "polyline", { points: line.join(" "), fill: "none", ...pen });
    addSvg(group, "polygon", { points: tip.join(" "), fill: this.colour(colour) });
    if (!meaning) return;
    const target = addSvg(group, "polyline", { points: points.join(" "), fill: "none", stroke: "transparent", "stroke-width": 14 });
    meanings.set(target, () => meaning);
  }

  /**
   * @param {Element} svg
   * @param {Hint} hint
   */
  hint(svg, { box, meaning, cell, loss }) {
    const button = { role: "button", tabindex: 0, [cell ? "data-cell" : "data-loss"]: cell ?? loss ?? "" };
    const attributes = { ...this.rectangle(box), rx: 12, class: "target", "aria-label": parts(meaning).join("") };
    meanings.set(addSvg(svg, "rect", cell || loss ? { ...attributes, ...button } : attributes), () => meaning);
  }

  /**
   * @param {Element} svg
   * @param {Table} table
   */
  table(svg, { box, columns, numbers: [power, written], texts, darkest, is_gradient, label, meaning }) {
    const values = written.replaceAll("inf", "Infinity").split(" ").map((number) => Number(number) * 10 ** power);
    const [positive, negative] = this.palette.heatColours[Number(is_gradient)];
    const [rows, gap] = [values.length / columns, texts.length ? 1 : 0];
    const [width, height] = [box.width / columns, box.height / rows];
    const group = addSvg(svg, "g", { class: "table" });
    const shades = addSvg(group, "g", {});
    /** @type {(at: Point, text: string, colour: string, kind: string) => void} */
    const addText = (at, text, colour, kind) => this.lines(group, at, [{ text, size: FONT_SIZE, colour, bold: false }], kind);
    addText([box.x, box.y + (box.height + LINE_HEIGHT) / 2], label, positive, "label");

    // One path for each shade, since a heat map has thousands of elements.
    /** @type {Map<string, string>} */
    const outlines = new Map();
    values.forEach((value, i) => {
      const x = box.x + width * ((i % columns) - (columns - 1) / 2);
      const y = box.y - height * (Math.floor(i / columns) - (rows - 1) / 2);
      const shade = Number.isFinite(value) ? Math.round(SHADES * Math.min(Math.abs(value) / (darkest || 1), 1)) / SHADES : 1;
      const colour = Number.isFinite(value) ? (value < 0 ? negative : positive) : this.palette.ink;
      const look = texts.length ? `${positive} ${0.06 + BEHIND_NUMBERS * shade}` : `${colour} ${shade}`;
      const square = this.rectangle({ x, y, width: width - gap, height: height - gap });
      outlines.set(look, `${outlines.get(look) ?? ""}M${square.x} ${square.y}h${square.width}v${square.height}h${-square.width}z`);
      if (texts.length) addText([x, y], texts[i], this.palette.ink, "number");
    });
    for (const [look, d] of outlines) {
      const [colour, opacity] = look.split(" ");
      addSvg(shades, "path", { d, class: "heat", fill: this.colour(colour), "fill-opacity": opacity });
    }

    const shown = (/** @type {number} */ x) => String(Number(x.toPrecision(4))).replaceAll("-", "−");
    const access = { tabindex: svg.closest("#board") ? -1 : 0, role: "img", "aria-label": parts(meaning).join("") };
    const target = addSvg(group, "rect", { ...this.rectangle(box), ...access, class: texts.length ? "target" : "target map" });
    meanings.set(target, (point) => {
      if (!point) return `${meaning}: ${values.slice(0, 16).map(shown).join(", ")}${values.length > 16 ? ", …" : ""}`;
      const [column, row] = [columns, rows].map((count, axis) => Math.max(0, Math.min(Math.floor(point[axis] * count), count - 1)));
      const place = rows === 1 || columns === 1 ? row + column : `${row}, ${column}`;
      return `${meaning}. Element [${place}] ${texts.length ? "=" : "≈"} ${shown(values[row * columns + column])}`;
    });
  }
}
