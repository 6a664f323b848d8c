// The hidden-units page. What it shows is one View, which the address holds too, so that a link or Back restores it.
export {};

/**
 * @typedef {object} Match  A unit that tracks a feature.
 * @property {number} unit  counted through all the states
 * @property {number} ranked  r on the first half of the text
 * @property {number} tested  r on the second half
 *
 * @typedef {object} Feature
 * @property {string} name
 * @property {number[] | null} underlined  1 or 0 for each character; null if the feature is a count
 * @property {boolean} scored
 * @property {Match[]} matches
 *
 * @typedef {object} Data  Written by page.py.
 * @property {string[]} characters
 * @property {string[]} states  such as "layer 0, h"
 * @property {number} hidden  units in each state
 * @property {string} hundredths  base64 of one signed byte for each unit and character
 * @property {Feature[]} features
 * @property {number[]} mostVaried
 * @property {number} minR
 * @property {string} about
 *
 * @typedef {object} View
 * @property {number} state  an index into data.states
 * @property {number} unit  within that state
 * @property {string} underline  a feature's name, or NOTHING
 */

const NOTHING = "nothing";
const FLAT = 0.05; // a unit whose values span less than this is said to hardly change

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const stateMenu = /** @type {HTMLSelectElement} */ (byId("state"));
const underlineMenu = /** @type {HTMLSelectElement} */ (byId("underline"));
const unitBox = /** @type {HTMLInputElement} */ (byId("unit"));
const textBox = byId("text");

const data = /** @type {Data} */ (JSON.parse(byId("data").textContent));
const hundredths = Int8Array.from(atob(data.hundredths), (byte) => byte.charCodeAt(0));
const underlinable = data.features.filter((feature) => feature.underlined);
const spans = data.characters.map((character) => add(textBox, "span", character, character === "\n" ? "line-end" : ""));

/** @type {{button: HTMLElement, view: View}[]} */
const picks = [];
let view = viewInAddress();
let current = -1; // the character whose value is shown
let typing = false; // the digits of one number make one entry in the browser's history

// ---- Views

/**
 * @param {number} unit  counted through all the states
 * @param {Feature} [feature]
 * @returns {View}
 */
function viewOf(unit, feature) {
  return {
    state: Math.floor(unit / data.hidden),
    unit: unit % data.hidden,
    underline: feature?.underlined ? feature.name : NOTHING,
  };
}

/** The unit that tracks a feature best, or else the one that varies most. */
function firstView() {
  let best = viewOf(data.mostVaried[0]);
  let strongest = 0;
  for (const feature of data.features) {
    for (const match of feature.matches) {
      if (Math.abs(match.ranked) > strongest) {
        strongest = Math.abs(match.ranked);
        best = viewOf(match.unit, feature);
      }
    }
  }
  return best;
}

/** @returns {View} */
function viewInAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  if (!address.has("unit")) return firstView();
  return {
    state: heldTo(Number(address.get("state")), data.states.length - 1),
    unit: heldTo(Number(address.get("unit")), data.hidden - 1),
    underline: underlinable.find((feature) => feature.name === address.get("underline"))?.name ?? NOTHING,
  };
}

/**
 * Show a change that the reader made, and put it in the address.
 * @param {Partial<View>} change
 */
function choose(change, typed = false) {
  view = { ...view, ...change };
  draw();
  const fields = new URLSearchParams({ state: `${view.state}`, unit: `${view.unit}`, underline: view.underline });
  const address = `${location.href.split("#")[0]}#${fields}`;
  if (address === location.href) return;
  if (typed && typing) history.replaceState(null, "", address);
  else history.pushState(null, "", address);
  typing = typed;
}

// ---- Drawing

/** The chosen unit's value after each character. */
function values() {
  const start = (view.state * data.hidden + view.unit) * spans.length;
  return Array.from(hundredths.subarray(start, start + spans.length), (value) => value / 100);
}

function draw() {
  const shown = values();
  const furthest = Math.max(0.01, ...shown.map(Math.abs));
  const underlined = underlinable.find((feature) => feature.name === view.underline)?.underlined;
  spans.forEach((span, t) => {
    const hue = shown[t] < 0 ? "--negative" : "--positive";
    span.style.backgroundColor = `rgb(var(${hue}) / ${Math.abs(shown[t]) / furthest})`;
    span.title = signed(shown[t]);
    span.classList.toggle("underlined", Boolean(underlined?.[t]));
  });
  byId("lowest").textContent = signed(-furthest);
  byId("highest").textContent = signed(furthest);
  byId("flat").hidden = Math.max(...shown) - Math.min(...shown) >= FLAT;
  drawControls();
  drawValue();
}

function drawControls() {
  stateMenu.selectedIndex = view.state;
  underlineMenu.value = view.underline;
  if (unitBox.valueAsNumber !== view.unit) unitBox.valueAsNumber = view.unit;
  byId("previous").toggleAttribute("disabled", view.unit === 0);
  byId("next").toggleAttribute("disabled", view.unit === data.hidden - 1);
  for (const pick of picks) {
    pick.button.setAttribute("aria-pressed", String(pick.view.state === view.state && pick.view.unit === view.unit));
  }
}

function drawValue() {
  if (current < 0) {
    byId("value").textContent = "For a value, point, tap or use arrow keys.";
    return;
  }
  const character = data.characters[current];
  const name = { " ": "a space", "\n": "a line end", "\t": "a tab" }[character] ?? `“${character}”`;
  byId("value").textContent = `After ${name}, unit ${view.unit} is ${signed(values()[current])}`;
}

function buildRanking() {
  for (const feature of data.features) {
    const group = addGroup(feature.name);
    for (const match of feature.matches) {
      const row = addPick(group, viewOf(match.unit, feature));
      add(row, "td", signed(match.ranked), "note");
      add(row, "td", signed(match.tested));
    }
    if (!feature.scored) addWideRow(group, "td", "Too rare in this text to score.", "note");
    else if (!feature.matches.length) addWideRow(group, "td", "No unit tracks this.", "note");
  }
  const group = addGroup("units that vary most");
  for (const unit of data.mostVaried) addPick(group, viewOf(unit));
}

/** @param {string} title */
function addGroup(title) {
  const group = add(byId("scores"), "tbody");
  addWideRow(group, "th", title);
  return group;
}

/**
 * @param {HTMLElement} group
 * @param {string} tag
 * @param {string} text
 */
function addWideRow(group, tag, text, className = "") {
  add(add(group, "tr"), tag, text, className).setAttribute("colspan", "3");
}

/**
 * A row whose button shows a unit.
 * @param {HTMLElement} group
 * @param {View} picked
 */
function addPick(group, picked) {
  const row = add(group, "tr");
  const button = add(add(row, "td"), "button", `${data.states[picked.state]}, unit ${picked.unit}`);
  button.onclick = () => {
    choose(picked);
    byId("reader").scrollIntoView({ block: "nearest" });
  };
  picks.push({ button, view: picked });
  return row;
}

// ---- The character whose value is shown

/** @param {number} index */
function moveTo(index) {
  spans[current]?.classList.remove("current");
  current = heldTo(index, spans.length - 1);
  spans[current].classList.add("current");
  drawValue();
}

/** @param {Event} event */
function moveToPointer(event) {
  const index = spans.indexOf(/** @type {HTMLElement} */ (event.target));
  if (index >= 0) moveTo(index);
}

/** @param {KeyboardEvent} event */
function moveByKey(event) {
  if (event.altKey || event.ctrlKey || event.metaKey) return; // Alt+← is the browser's Back
  const start = lineStart(current);
  const end = lineEnd(current);
  const column = current - start;
  const target = {
    ArrowLeft: current - 1,
    ArrowRight: current + 1,
    ArrowUp: Math.min(lineStart(start - 1) + column, start - 1),
    ArrowDown: Math.min(end + 1 + column, lineEnd(end + 1)),
    Home: start,
    End: end,
  }[event.key];
  if (target === undefined) return;
  event.preventDefault();
  moveTo(current < 0 ? 0 : target);
  spans[current].scrollIntoView({ block: "nearest" });
}

/** @param {number} index */
function lineStart(index) {
  return index <= 0 ? 0 : data.characters.lastIndexOf("\n", index - 1) + 1;
}

/** @param {number} index */
function lineEnd(index) {
  const found = data.characters.indexOf("\n", index);
  return found < 0 ? spans.length - 1 : found;
}

// ---- Small tools

/**
 * Text enters the page through textContent alone, so it is never read as markup.
 * @param {HTMLElement} parent
 * @param {string} tag
 */
function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

/**
 * The nearest whole number from 0 to `last`.
 * @param {number} number
 * @param {number} last
 */
function heldTo(number, last) {
  return Number.isNaN(number) ? 0 : Math.min(Math.max(Math.round(number), 0), last);
}

/** @param {number} number */
function signed(number) {
  if (number === 0) return "0.00";
  return (number < 0 ? "−" : "+") + Math.abs(number).toFixed(2);
}

// ---- Start

for (const name of data.states) add(stateMenu, "option", name);
add(underlineMenu, "option", NOTHING);
for (const feature of underlinable) add(underlineMenu, "option", feature.name);
unitBox.max = String(data.hidden - 1);
byId("range").textContent = `0–${data.hidden - 1}`;
byId("about").textContent = data.about;
byId("min-r").textContent = String(data.minR);
if (!data.states.some((name) => name.endsWith("tanh(c)"))) {
  for (const explanation of document.querySelectorAll(".lstm")) explanation.remove();
}
buildRanking();
draw();

stateMenu.onchange = () => choose({ state: stateMenu.selectedIndex });
underlineMenu.onchange = () => choose({ underline: underlineMenu.value });
unitBox.oninput = () => {
  if (unitBox.value !== "") choose({ unit: heldTo(unitBox.valueAsNumber, data.hidden - 1) }, true);
};
unitBox.onblur = () => {
  typing = false;
  drawControls(); // a box that was left empty gets its number back
};
byId("previous").onclick = () => choose({ unit: view.unit - 1 });
byId("next").onclick = () => choose({ unit: view.unit + 1 });
textBox.onclick = moveToPointer;
textBox.onpointermove = (event) => {
  if (event.pointerType === "mouse") moveToPointer(event); // a finger that moves is scrolling
};
textBox.onkeydown = moveByKey;
window.onpopstate = () => {
  view = viewInAddress();
  typing = false;
  draw();
};
