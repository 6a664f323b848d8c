// Writing items as SVG, as slide.py and dot.py do for slides. Text only ever goes in through textContent.

const [FONT_SIZE, LINE_HEIGHT, BEHIND_NUMBERS] = [16, 21, 0.3];
const DASHES = { solid: "none", dashed: "6 4", dotted: "1 4" };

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
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

/** @param {Box} box */
function rectangle({ x, y, width, height }) {
  return { x: x - width / 2, y: -y - height / 2, width, height };
}

class Painter {
  /**
   * @param {Example} example
   * @param {View} view
   * @param {string} loss  the chosen one, or ""
   */
  constructor(example, view, loss) {
    this.example = example;
    this.loss = loss;
    this.numbers = new Numbers(example, view, loss);
    const items = view.cues.map(([item]) => example.items[item]);
    this.largestNorm = largestFinite(items.map((item) => (item.type === "GradientArrow" ? this.numbers.norm(item.keys) : 0)));
  }

  /** @param {string | null} light */
  colour(light) {
    return light ? `light-dark(${light}, ${this.example.dark[light]})` : "none";
  }

  /**
   * A gradient's words, for the chosen loss.
   * @param {string} text
   */
  ofTheLoss(text) {
    return this.loss ? text.replaceAll("∂L/", `∂${this.example.losses[this.loss]}/`) : text;
  }

  /**
   * @param {HTMLElement} parent
   * @param {Panel} panel
   */
  panel(parent, panel) {
    parent.style.setProperty("--width", String(panel.width));
    parent.style.setProperty("--spacing", String(panel.spacing));
    const lines = addHtml(parent, "div", "lines");
    for (const line of panel.lines) {
      if (Array.isArray(line)) {
        const equation = addHtml(lines, "div", "equation");
        for (const [width, height, items] of line) {
          const piece = addSvg(equation, "svg", { viewBox: `0 0 ${width} ${height || 1}`, style: `--width: ${width}` });
          for (const item of items) this.item(piece, this.example.items[item]);
        }
      } else {
        const isOfAnotherLoss = line.kind === "verdict" && this.loss;
        const text = isOfAnotherLoss ? `This is the part that comes from ${this.example.losses[this.loss]}.` : line.text;
        addHtml(lines, "p", line.kind, text);
      }
    }
  }

  /**
   * @param {Element} svg
   * @param {Item} item
   */
  item(svg, item) {
    switch (item.type) {
      case "Shape":
        return this.shape(svg, item);
      case "Text":
        return this.lines(svg, item.at, item.lines, item.align);
      case "Arrow":
        return this.arrow(svg, item);
      case "Table":
        return this.table(svg, item);
      case "GradientArrow":
        return this.gradientArrow(svg, item);
      case "Bar":
        return this.bar(svg, item);
      case "Hint":
        return this.hint(svg, item);
    }
  }

  /**
   * @param {Element} svg
   * @param {Shape} shape
   */
  shape(svg, { box, kind, lines, fill, outline, pen, dashes, form }) {
    const look = { fill: this.colour(fill), stroke: this.colour(outline), "stroke-width": pen };
    const rx = form === "rounded" ? Math.min(12, box.height / 3) : 0;
    addSvg(svg, "rect", { ...rectangle(box), ...look, rx, class: kind, "stroke-dasharray": DASHES[dashes] });
    this.lines(svg, [box.x, box.y], lines);
  }

  /**
   * @param {Element} svg
   * @param {Point} at
   * @param {Line[]} lines
   * @param {Label["align"]} align
   */
  lines(svg, [x, y], lines, align = "centre") {
    const anchor = { left: "start", centre: "middle", right: "end" }[align];
    lines.forEach(({ text, size, colour, bold }, rank) => {
      const place = { x, y: -y + LINE_HEIGHT * (rank - (lines.length - 1) / 2), "text-anchor": anchor };
      const look = { fill: this.colour(colour), "font-size": size, "font-weight": bold ? "bold" : "normal" };
      addSvg(svg, "text", { ...place, ...look }).textContent = text;
    });
  }

  /**
   * @param {Element} svg
   * @param {Point} at
   * @param {string} text
   * @param {string} colour
   */
  text(svg, at, text, colour) {
    this.lines(svg, at, [{ text, size: FONT_SIZE, colour, bold: false }]);
  }

  /**
   * @param {Element} svg
   * @param {Arrow} arrow
   */
  arrow(svg, { path, kind, width, colour, dashes }) {
    const points = path.map(([x, y]) => [x, -y]);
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
    return group;
  }

  /**
   * @param {Element} svg
   * @param {GradientArrow} item
   */
  gradientArrow(svg, { arrow, keys, meaning, number_at }) {
    const norm = this.numbers.norm(keys);
    const sized = { ...arrow, width: arrowWidth(norm, this.largestNorm) };
    const group = this.arrow(svg, norm === 0 ? { ...sized, colour: this.example.faint, dashes: "dotted" } : sized);
    const points = arrow.path.map(([x, y]) => [x, -y]).join(" ");
    addSvg(group, "polyline", { points, fill: "none", stroke: "transparent", "stroke-width": 14 });
    meanings.set(group, () => `${meaning}: ${fourDigits(norm)}`);
    if (number_at) this.text(svg, number_at, brief(norm), arrow.colour);
  }

  /**
   * @param {Element} svg
   * @param {Bar} bar
   */
  bar(svg, { box, key, peers, colour, has_number, meaning }) {
    const norm = this.numbers.norm([key]);
    const largest = largestFinite(peers.map((peer) => this.numbers.norm([peer])));
    const height = Number.isFinite(norm) ? Math.max((box.height * norm) / (largest || 1), 1) : box.height;
    const floor = box.y - box.height / 2;
    addSvg(svg, "rect", { ...rectangle({ ...box, y: floor + height / 2, height }), fill: this.colour(colour) });
    if (has_number) this.text(svg, [box.x, floor + height + LINE_HEIGHT / 2], brief(norm), this.example.heatColours[1][0]);
    meanings.set(addSvg(svg, "rect", { ...rectangle(box), class: "target bar" }), () => `${meaning}: ${fourDigits(norm)}`);
  }

  /**
   * @param {Element} svg
   * @param {Hint} hint
   */
  hint(svg, { box, meaning, cell, loss }) {
    const target = addSvg(svg, "rect", { ...rectangle(box), rx: 12, class: "target", "aria-label": meaning });
    meanings.set(target, () => meaning);
    if (cell || loss) {
      target.setAttribute(cell ? "data-cell" : "data-loss", cell ?? loss ?? "");
      target.setAttribute("role", "button");
      target.setAttribute("tabindex", "0");
    }
    if (loss && this.loss) target.classList.add(loss === this.loss ? "chosen" : "left-out");
  }

  /**
   * @param {Element} svg
   * @param {Table} table
   */
  table(svg, table) {
    const { box, shape, as_numbers } = table;
    const total = this.numbers.total(table.keys, table);
    const largest = largestFinite(total);
    const format = powerAndDecimals(as_numbers ? this.numbers.largest(table, table.digits_with) : largest);
    const meaning = this.ofTheLoss(table.meaning);

    const group = addSvg(svg, "g", { class: "table", tabindex: 0, role: "img", "aria-label": meaning });
    const scale = as_numbers ? timesTenTo(format[0]) : `±${brief(largest)}`;
    const label = this.ofTheLoss(scale && !table.scale_at ? `${table.label} (${scale})` : table.label);
    const colour = this.example.heatColours[Number(table.is_gradient)][0];
    if (table.label) this.text(group, [box.x, box.y + (box.height + LINE_HEIGHT) / 2], label, colour);
    if (scale && table.scale_at) this.text(group, table.scale_at, scale, colour);
    this.shades(group, table, total);
    if (as_numbers) {
      total.forEach((x, i) => {
        const cell = elementBox(table, i);
        this.text(group, [cell.x, cell.y], digits(x, format), this.example.ink);
      });
    }

    /** @param {number} x */
    const exactly = (x) => (as_numbers ? fourDigits(x) : digits(x, format) + timesTenTo(format[0]));
    const target = addSvg(group, "rect", { ...rectangle(box), class: "target" });
    if (!as_numbers) target.setAttribute("stroke", "var(--line)");
    meanings.set(group, () => `${meaning}: ${[...total.slice(0, 16)].map(exactly).join(", ")}${total.length > 16 ? ", …" : ""}`);
    meanings.set(target, ([across, down] = [0, 0]) => {
      const [row, column] = [down, across].map((part, axis) => Math.max(0, Math.min(Math.floor(part * shape[axis]), shape[axis] - 1)));
      const place = shape.includes(1) ? row + column : `${row}, ${column}`;
      return `${meaning}. Element [${place}] = ${exactly(total[row * shape[1] + column])}`;
    });
  }

  /**
   * One path for each shade, since a heat map has thousands of elements.
   * @param {Element} svg
   * @param {Table} table
   * @param {Float64Array} total
   */
  shades(svg, table, total) {
    const [positive, negative] = this.example.heatColours[Number(table.is_gradient)];
    const darkest = this.numbers.largest(table, table.shade_with);
    const gap = table.as_numbers ? 1 : 0;
    /** @type {Map<string, string>} */
    const outlines = new Map();
    total.forEach((x, i) => {
      const colour = table.as_numbers || x >= 0 ? positive : negative;
      const opacity = table.as_numbers ? 0.06 + BEHIND_NUMBERS * shade(x, darkest) : shade(x, darkest);
      const look = `${table.as_numbers || Number.isFinite(x) ? colour : this.example.ink} ${opacity}`;
      const { x: left, y: top, width, height } = rectangle(elementBox(table, i));
      outlines.set(look, `${outlines.get(look) ?? ""}M${left} ${top}h${width - gap}v${height - gap}h${gap - width}z`);
    });
    for (const [look, d] of outlines) {
      const [colour, opacity] = look.split(" ");
      addSvg(svg, "path", { d, class: "heat", fill: this.colour(colour), "fill-opacity": opacity });
    }
  }
}

/**
 * @param {Table} table
 * @param {number} i  a flat position in it
 * @returns {Box}
 */
function elementBox({ box, shape: [rows, columns] }, i) {
  const [width, height] = [box.width / columns, box.height / rows];
  const x = box.x - box.width / 2 + width * ((i % columns) + 0.5);
  const y = box.y + box.height / 2 - height * (Math.floor(i / columns) + 0.5);
  return { name: "", x, y, width, height };
}
