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
 * @property {[string, number][]} strengths  a word for a match, and its least r; the weakest first
 * @property {string} about
 *
 * @typedef {object} View
 * @property {number} state  an index into data.states
 * @property {number} unit  within that state
 * @property {string} underline  a feature's name, or NOTHING
 * @property {number} character  the one chosen by a click or the keys; -1 for none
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

/** @type {{button: HTMLElement, view: Omit<View, "character">}[]} */
const picks = [];
let view = viewInAddress();
let current = -1; // the character whose value is shown: the one under the pointer, or else the chosen one
let scrolling = 0; // a timer
let typing = false; // the digits of one number make one entry in the browser's history

// ---- Views

/**
 * @param {number} unit  counted through all the states
 * @param {Feature} [feature]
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
  const matches = data.features.flatMap((feature) => feature.matches.map((match) => ({ feature, ...match })));
  const [best] = matches.sort((a, b) => Math.abs(b.ranked) - Math.abs(a.ranked));
  return best ? viewOf(best.unit, best.feature) : viewOf(data.mostVaried[0]);
}

/** @returns {View} */
function viewInAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  if (!address.has("unit")) return { ...firstView(), character: -1 };
  return {
    state: clamped(Number(address.get("state")), data.states.length - 1),
    unit: clamped(Number(address.get("unit")), data.hidden - 1),
    underline: underlinable.find((feature) => feature.name === address.get("underline"))?.name ?? NOTHING,
    character: address.has("character") ? clamped(Number(address.get("character")), spans.length - 1) : -1,
  };
}

/**
 * Show a change that the reader made, and put it in the address.
 * @param {Partial<View>} change
 */
function choose(change, typed = false) {
  view = { ...view, ...change };
  draw();
  if (addressOfView() === location.href) return;
  if (!(typed && typing)) history.pushState(null, "");
  remember();
  typing = typed;
}

function addressOfView() {
  const fields = new URLSearchParams({ state: `${view.state}`, unit: `${view.unit}`, underline: view.underline });
  if (view.character >= 0) fields.set("character", `${view.character}`);
  return `${location.href.split("#")[0]}#${fields}`;
}

/** Keep the view and the place in the text, without a new entry in the browser's history. */
function remember() {
  history.replaceState({ scrollTop: textBox.scrollTop }, "", addressOfView());
}

/** Show what the address and the history hold. A link has no place in the text, so it goes to its character. */
function restore() {
  view = viewInAddress();
  typing = false;
  draw();
  if (history.state) textBox.scrollTop = history.state.scrollTop;
  else spans[view.character]?.scrollIntoView({ block: "nearest" });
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
  showValueAt(view.character);
}

function drawControls() {
  stateMenu.selectedIndex = view.state;
  underlineMenu.value = view.underline;
  if (unitBox.valueAsNumber !== view.unit) unitBox.valueAsNumber = view.unit;
  // A button that is really disabled would lose the focus.
  byId("previous").setAttribute("aria-disabled", String(view.unit === 0));
  byId("next").setAttribute("aria-disabled", String(view.unit === data.hidden - 1));
  for (const pick of picks) {
    pick.button.setAttribute("aria-pressed", String(pick.view.state === view.state && pick.view.unit === view.unit));
  }
}

/** @param {number} index  of a character; -1 for none */
function showValueAt(index) {
  spans[current]?.classList.remove("current");
  current = index;
  spans[current]?.classList.add("current");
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
      add(row, "td", data.strengths.filter(([, least]) => Math.abs(match.tested) >= least).at(-1)?.[0]);
    }
    if (!feature.scored) addWideRow(group, "td", "Too rare in this text to score.", "note");
    else if (!feature.matches.length) addWideRow(group, "td", "No unit tracks mainly this.", "note");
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
  add(add(group, "tr"), tag, text, className).setAttribute("colspan", "4");
}

/**
 * A row whose button shows a unit.
 * @param {HTMLElement} group
 * @param {Omit<View, "character">} picked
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

/**
 * The character under the pointer, or else the chosen one.
 * @param {Event} event
 */
function characterAt(event) {
  const index = spans.indexOf(/** @type {HTMLElement} */ (event.target));
  return index < 0 ? view.character : index;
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
  view.character = current < 0 ? 0 : clamped(target, spans.length - 1);
  showValueAt(view.character);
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
 * The nearest integer from 0 to `last`.
 * @param {number} number
 * @param {number} last
 */
function clamped(number, last) {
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
byId("min-r").textContent = String(data.strengths[0][1]);
byId("strengths").textContent = data.strengths.map(([word, least]) => `${word} from ${least}`).join(", ");
if (!data.states.some((name) => name.endsWith("tanh(c)"))) {
  for (const explanation of document.querySelectorAll(".lstm")) explanation.remove();
}
buildRanking();
restore();

stateMenu.onchange = () => choose({ state: stateMenu.selectedIndex });
underlineMenu.onchange = () => choose({ underline: underlineMenu.value });
unitBox.oninput = () => {
  if (unitBox.value !== "") choose({ unit: clamped(unitBox.valueAsNumber, data.hidden - 1) }, true);
};
unitBox.onblur = () => {
  typing = false;
  drawControls(); // a box that was left empty gets its number back
};
byId("previous").onclick = () => choose({ unit: Math.max(view.unit - 1, 0) });
byId("next").onclick = () => choose({ unit: Math.min(view.unit + 1, data.hidden - 1) });
textBox.onclick = (event) => {
  view.character = characterAt(event);
  showValueAt(view.character);
  remember();
};
textBox.onpointermove = (event) => {
  if (event.pointerType === "mouse") showValueAt(characterAt(event)); // a finger that moves is scrolling
};
textBox.onpointerleave = () => showValueAt(view.character);
textBox.onkeydown = moveByKey;
// Not at each repeat of a key, or each pixel of a scroll: browsers limit how often the history may change.
textBox.onkeyup = remember;
textBox.onscroll = () => {
  clearTimeout(scrolling);
  scrolling = setTimeout(remember, 100);
};
window.onpopstate = restore;
