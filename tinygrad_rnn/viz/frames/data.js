// What player.py packs into the page, and how to unpack it. The items are those of items.py and scene.py.

/**
 * @typedef {[number, number]} Point  y grows upward
 * @typedef {{name: string, x: number, y: number, width: number, height: number}} Box  by its centre
 * @typedef {{text: string, size: number, colour: string, bold: boolean}} Line
 * @typedef {"solid" | "dashed" | "dotted"} Dashes
 * @typedef {{type: "Shape", box: Box, kind: string, lines: Line[], fill: string | null, outline: string | null,
 *   pen: number, dashes: Dashes, form: string}} Shape
 * @typedef {{type: "Text", at: Point, lines: Line[], align: "left" | "centre" | "right"}} Label
 * @typedef {{type: "Arrow", path: Point[], kind: string, width: number, colour: string, dashes: Dashes}} Arrow
 * @typedef {{type: "Table", box: Box, keys: number[], shape: [number, number], is_gradient: boolean,
 *   as_numbers: boolean, label: string, meaning: string, digits_with: number[][], shade_with: number[][],
 *   scale_at: Point | null}} Table
 * @typedef {{type: "GradientArrow", arrow: Arrow, keys: number[], meaning: string, number_at: Point | null}} GradientArrow
 * @typedef {{type: "Bar", box: Box, key: number, peers: number[], colour: string, has_number: boolean,
 *   meaning: string}} Bar
 * @typedef {{type: "Hint", box: Box, meaning: string, cell: string | null, loss: string | null}} Hint
 * @typedef {Shape | Label | Arrow | Table | GradientArrow | Bar | Hint} Item
 *
 * @typedef {[width: number, height: number, items: number[]]} Piece
 * @typedef {{width: number, spacing: number, lines: ({text: string, kind: string} | Piece[])[]}} Panel
 * @typedef {{name: string, tick: string, caption: string, panels: number[], focus: number, cell: string | null}} Frame
 *
 * @typedef {object} View  the frames and gradients under one truncation window
 * @property {number | null} window  null for the run as it was
 * @property {[item: number, start: number, stop: number][]} cues
 * @property {Frame[]} frames
 * @property {number} whole  the term that holds the gradients of the whole loss
 * @property {boolean} [addsUp]  whether a table that it lacks is the sum of the single losses'
 * @property {Record<string, number>} byLoss  the term of each loss
 *
 * @typedef {object} Example
 * @property {{width: number, board: number}} size
 * @property {number} steps
 * @property {string} footer
 * @property {Record<string, string>} losses  those that can be chosen, with their names
 * @property {View[]} views
 * @property {Record<string, [title: string, panel: number]>} cells
 * @property {number} values  the term that holds the forward values
 * @property {number[][]} terms  each is a key, its array, the next key, and so on
 * @property {Panel[]} panels
 * @property {Item[]} items
 * @property {[string, string][]} heatColours  of values and of gradients: positive, negative
 * @property {string} ink
 * @property {string} faint
 * @property {Record<string, string>} dark  each colour's counterpart
 * @property {number[]} lengths  of the arrays
 * @property {Map<number, Float64Array>[]} tables  the terms, unpacked
 */

/** @param {string} base64 */
async function inflated(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/**
 * @param {{text: string, numbers: string}} packed
 * @returns {Promise<Example>}
 */
async function unpacked(packed) {
  /** @type {Example} */
  const example = JSON.parse(new TextDecoder().decode(await inflated(packed.text)));

  // Byte 0 of every number comes first, then byte 1, and so on.
  const planes = await inflated(packed.numbers);
  const count = planes.length / 8;
  const bytes = planes.map((_, i) => planes[(i % 8) * count + Math.floor(i / 8)]);
  const numbers = new Float64Array(bytes.buffer);

  let start = 0;
  const arrays = example.lengths.map((length) => numbers.subarray(start, (start += length)));
  example.tables = example.terms.map((pairs) => {
    const tables = new Map();
    for (let i = 0; i < pairs.length; i += 2) tables.set(pairs[i], arrays[pairs[i + 1]]);
    return tables;
  });
  return example;
}
