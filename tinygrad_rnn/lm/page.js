// The hidden-units page: colours a text by the unit that the reader picks.
export {};

/**
 * @typedef {{unit: number, ranked: number, tested: number}} Match
 * @typedef {{name: string, marked: number[] | null, units: Match[]}} Feature
 * @typedef {{characters: string[], signals: string[], hidden: number, values: string, features: Feature[],
 *   about: string, unranked: string}} Data
 */

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const data = /** @type {Data} */ (JSON.parse(byId("data").textContent));
const values = Int8Array.from(atob(data.values), (byte) => byte.charCodeAt(0)); // unit by unit
const signal = /** @type {HTMLSelectElement} */ (byId("signal"));
const unit = /** @type {HTMLInputElement} */ (byId("unit"));
const signed = (/** @type {number} */ x) => (x < 0 ? "−" : "+") + Math.abs(x).toFixed(2);
const colour = (/** @type {number} */ x) => `rgba(${x < 0 ? "70, 150, 235" : "245, 140, 40"}, ${Math.abs(x)})`;

/**
 * Text enters the page through textContent alone, so it is never read as markup.
 * @param {HTMLElement} parent
 * @param {string} tag
 */
function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

const spans = data.characters.map((c) => add(byId("text"), "span", c, c === "\n" ? "line-end" : ""));

/**
 * @param {HTMLElement | null} button
 * @param {number[] | null} marked
 */
function paint(button = null, marked = null) {
  if (!unit.validity.valid || unit.value === "") return;
  const start = (signal.selectedIndex * data.hidden + unit.valueAsNumber) * spans.length;
  spans.forEach((span, t) => {
    const value = values[start + t] / 127;
    span.style.backgroundColor = colour(value);
    span.title = signed(value);
    span.classList.toggle("marked", Boolean(marked?.[t]));
  });
  for (const other of document.querySelectorAll("button")) other.setAttribute("aria-pressed", String(other === button));
}

/** @type {{button: HTMLElement, strength: number}[]} */
const choices = [];
for (const feature of data.features) {
  const group = add(byId("scores"), "tbody");
  add(add(group, "tr"), "th", feature.name).setAttribute("colspan", "3");
  if (!feature.units.length) add(add(group, "tr"), "td", data.unranked, "note").setAttribute("colspan", "3");
  for (const match of feature.units) {
    const row = add(group, "tr");
    const block = Math.floor(match.unit / data.hidden);
    const index = match.unit % data.hidden;
    const button = add(add(row, "td"), "button", `${data.signals[block]}, unit ${index}`);
    add(row, "td", signed(match.ranked), "note");
    add(row, "td", signed(match.tested));
    choices.push({ button, strength: Math.abs(match.ranked) });
    button.onclick = () => {
      signal.selectedIndex = block;
      unit.valueAsNumber = index;
      paint(button, feature.marked);
    };
  }
}

for (const name of data.signals) add(signal, "option", name);
unit.max = String(data.hidden - 1);
signal.oninput = unit.oninput = () => paint();
byId("about").textContent = data.about;
byId("scale").style.background = `linear-gradient(to right, ${colour(-1)}, transparent, ${colour(1)})`;
const [strongest] = choices.sort((a, b) => b.strength - a.strength);
if (strongest) strongest.button.click();
else paint();
