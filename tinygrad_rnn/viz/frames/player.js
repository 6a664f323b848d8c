// The controls. What is shown is a function of one small state, which the address holds.

/**
 * @typedef {{frame: number, loss: string, window: string, open: boolean}} State
 * @typedef {{moment: string, caption: string, panel: Panel, has_board: boolean, focus: number, ops: Panel | null}} Frame
 * @typedef {{cues: {item: Item, when: "before" | "at" | "from", moment: string}[][], frames: Frame[]}} Deck
 * @typedef {{board: [width: number, height: number], footer: string, start: {window: string, loss: string},
 *   windows: string[][], losses: string[][], decks: Record<string, Deck>}} Example
 */

const SECONDS_PER_FRAME = 1.8;
const LONG_CAPTION = 66; // characters

/** @param {string} id */
function part(id) {
  return /** @type {HTMLInputElement} */ (document.getElementById(id));
}

class Player {
  /** @param {Example} example */
  constructor(example) {
    this.example = example;
    this.state = this.fromAddress();
    this.timer = 0;
    this.fillIn();
    this.listen();
    this.draw();
  }

  /** @param {{window: string, loss: string}} choice */
  deck({ window, loss } = this.state) {
    return this.example.decks[`${window} ${loss}`];
  }

  moments(choice = this.state) {
    return this.deck(choice).frames.map(({ moment }) => moment);
  }

  get frame() {
    return this.deck().frames[this.state.frame];
  }

  /** @returns {State} */
  fromAddress() {
    const address = new URLSearchParams(location.hash.slice(1));
    const asked = { window: address.get("window") ?? "", loss: address.get("loss") ?? "" };
    const choice = address.has("frame") && this.deck(asked) ? asked : this.example.start;
    const frame = Math.max(1, Math.min(Math.trunc(Number(address.get("frame"))) || 1, this.deck(choice).frames.length));
    return { frame: frame - 1, loss: choice.loss, window: choice.window, open: address.has("open") };
  }

  /**
   * @param {Partial<State>} change
   * @param {boolean} replace  whether Back should skip the view that is being left
   */
  show(change, replace = false) {
    const state = { ...this.state, ...change };
    state.frame = Math.max(0, Math.min(state.frame, this.deck(state).frames.length - 1));
    if (JSON.stringify(state) === JSON.stringify(this.state)) return;
    this.state = state;
    const fields = Object.entries({ ...state, frame: state.frame + 1 }).filter(([, value]) => value);
    const address = new URLSearchParams(fields.map(([name, value]) => [name, String(value)]));
    try {
      history[replace ? "replaceState" : "pushState"](null, "", `#${address}`);
    } catch {
      // A notebook's frame has no address of its own.
    }
    this.draw();
  }

  /** @param {number} frame */
  goTo(frame, replace = false) {
    this.play(false);
    this.show({ frame }, replace);
  }

  /**
   * Another window or loss has other frames. Stay at the same one if it is there, or else at the nearest before it.
   * @param {{window?: string, loss?: string}} change
   */
  choose(change) {
    const moments = this.moments({ ...this.state, ...change });
    const seen = this.moments().slice(0, this.state.frame + 1).filter((moment) => moments.includes(moment));
    const [moment, pages] = [seen[seen.length - 1], seen.length - seen.indexOf(seen[seen.length - 1])];
    this.show({ ...change, frame: Math.min(moments.indexOf(moment) + pages - 1, moments.lastIndexOf(moment)) });
  }

  /**
   * Goes to the cell's backward frame if the backward pass has begun, or else to its forward one.
   * @param {string} cell
   */
  open(cell) {
    const [forward, backward] = ["forward", "backward"].map((pass) => this.moments().indexOf(`${pass} ${cell}`));
    const frame = /^(given|forward|output)/.test(this.frame.moment) || backward < 0 ? forward : backward;
    this.show(this.state.open && this.frame.moment.endsWith(` ${cell}`) ? { open: false } : { open: true, frame });
  }

  /** @param {boolean} isOn */
  play(isOn) {
    clearInterval(this.timer);
    part("play").setAttribute("aria-pressed", String(isOn));
    part("play").textContent = isOn ? "Pause" : "Play";
    if (!isOn) return;
    const isAtTheEnd = () => this.state.frame === this.deck().frames.length - 1;
    if (isAtTheEnd()) this.show({ frame: 0 });
    this.timer = setInterval(() => {
      this.show({ frame: this.state.frame + 1 }, true);
      if (isAtTheEnd()) this.play(false);
    }, 1000 * SECONDS_PER_FRAME);
  }

  fillIn() {
    for (const [id, options] of Object.entries({ loss: this.example.losses, window: this.example.windows })) {
      part(id).append(...options.map(([value, name]) => new Option(name, value)));
      part(id).disabled = options.length < 2;
    }
    part("note").textContent = this.example.footer;
    part("player").classList.toggle("embedded", location.protocol === "about:");
    part("player").hidden = false;
    part("trouble").hidden = true;
  }

  listen() {
    part("previous").onclick = () => this.goTo(this.state.frame - 1);
    part("next").onclick = () => this.goTo(this.state.frame + 1);
    part("play").onclick = () => this.play(part("play").getAttribute("aria-pressed") === "false");
    part("frame").oninput = () => this.goTo(Number(part("frame").value), true);
    part("loss").onchange = () => this.choose({ loss: part("loss").value });
    part("window").onchange = () => this.choose({ window: part("window").value });
    part("open").onclick = () => this.show({ open: !this.state.open });
    addEventListener("hashchange", () => {
      this.play(false);
      this.state = this.fromAddress();
      this.draw();
    });
    addEventListener("resize", () => this.draw());
    addEventListener("keydown", (event) => this.pressed(event));
    addEventListener("click", (event) => this.activate(event.target) || explain(event));
    addEventListener("pointermove", explain);
    addEventListener("focusin", explain);
    for (const kind of ["focus", "blur"]) addEventListener(kind, () => (part("keys").hidden = kind === "focus"));
  }

  /**
   * Opens the cell, or chooses the loss, that this element stands for.
   * @param {EventTarget | null} target
   */
  activate(target) {
    const { cell, loss } = /** @type {SVGElement} */ (target).dataset;
    if (cell) this.open(cell);
    if (loss) this.choose({ loss: loss === this.state.loss ? "" : loss });
    return Boolean(cell || loss);
  }

  /** @param {KeyboardEvent} event */
  pressed(event) {
    const target = /** @type {SVGElement} */ (event.target);
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const { frame } = this.state;
    /** @type {Record<string, number>} */
    const frames = { ArrowLeft: frame - 1, PageUp: frame - 1, ArrowRight: frame + 1, PageDown: frame + 1, Home: 0, End: Infinity };
    if (Object.hasOwn(frames, event.key)) this.goTo(frames[event.key], event.repeat);
    else if (event.key === "Escape" && this.state.open) this.show({ open: false });
    else if (target.matches("button, select") || !["Enter", " "].includes(event.key)) return;
    else if (!this.activate(target) && event.key === " ") part("play").click();
    event.preventDefault();
  }

  draw() {
    const { example, state, frame } = this;
    const [stage, panel, ops] = [part("stage"), part("panel"), state.open ? frame.ops : null];
    const focused = /** @type {SVGElement} */ (document.activeElement);
    const wasInThePicture = stage.contains(focused) || panel.contains(focused);
    part("explanation").hidden = true;
    write(part("caption"), frame.caption);
    part("caption").classList.toggle("long", frame.caption.length > LONG_CAPTION);
    stage.hidden = !frame.has_board && ops === null;
    if (!stage.hidden) this.drawBoard();
    paintPanel(panel, ops ?? frame.panel);
    for (const spacing of [14, 9, 5]) {
      panel.style.setProperty("--spacing", String(spacing));
      if (panel.scrollHeight <= panel.clientHeight) break;
    }
    this.drawControls();
    if (wasInThePicture && (!focused.isConnected || stage.hidden)) {
      const { cell, loss } = focused.dataset;
      const same = stage.hidden ? null : stage.querySelector(`[data-cell="${cell}"], [data-loss="${loss}"]`);
      /** @type {HTMLElement} */ (same ?? panel).focus({ preventScroll: true });
    }
    stage.scrollLeft = (stage.scrollWidth * frame.focus) / example.board[0] - stage.clientWidth / 2;
  }

  /** Each cue has a group, which is left alone for as long as its item stays. */
  drawBoard() {
    const [board, [width, height], cues] = [part("board"), this.example.board, this.deck().cues.flat()];
    const unit = board.getBoundingClientRect().height / height;
    const stretch = Math.max(1, part("stage").clientWidth / (width * unit) || 1);
    const drawn = `${this.state.window} ${this.state.loss} ${stretch}`;
    if (board.dataset.drawn !== drawn) {
      board.dataset.drawn = drawn;
      board.setAttribute("viewBox", `0 0 ${width * stretch} ${height}`);
      board.style.setProperty("--width", String(width * stretch));
      board.replaceChildren();
      cues.forEach(() => addSvg(board, "g", {}));
    }
    const seen = new Set(this.moments().slice(0, this.state.frame + 1));
    cues.forEach(({ item, when, moment }, cue) => {
      const group = board.children[cue];
      if (!{ before: !seen.has(moment), at: moment === this.frame.moment, from: seen.has(moment) }[when]) group.replaceChildren();
      else if (!group.firstChild) new Painter(group, stretch).item(item);
    });
  }

  drawControls() {
    part("frame").max = String(this.moments().length - 1);
    part("frame").value = String(this.state.frame);
    part("frame").setAttribute("aria-valuetext", part("caption").textContent);
    part("loss").value = this.state.loss;
    part("window").value = this.state.window;
    part("open").setAttribute("aria-pressed", String(this.state.open));
    part("ticks").replaceChildren();
    for (const moment of this.moments()) addHtml(part("ticks"), "span", moment.split(" ")[0]);
  }
}

/**
 * Says what a number is: the one under the pointer, or all those of the table that has the focus.
 * @param {Event} event
 */
function explain(event) {
  const pointer = event instanceof MouseEvent ? event : null;
  const under = pointer ? document.elementsFromPoint(pointer.clientX, pointer.clientY) : [/** @type {Element} */ (event.target)];
  const explained = under.filter((element) => meanings.has(element));
  const element = explained.find((own) => own.getAttribute("role") !== "button") ?? explained[0];
  const explanation = part("explanation");
  explanation.hidden = !element;
  if (!element) return;
  const box = element.getBoundingClientRect();
  const [x, y] = pointer ? [pointer.clientX, pointer.clientY] : [box.left, box.bottom];
  write(explanation, meanings.get(element)?.(pointer ? [(x - box.left) / box.width, (y - box.top) / box.height] : undefined) ?? "");
  explanation.style.left = "0";
  const { width, height } = explanation.getBoundingClientRect();
  explanation.style.left = `${Math.max(8, Math.min(x, innerWidth - width - 8))}px`;
  explanation.style.top = `${y + 18 + height < innerHeight ? y + 18 : y - 18 - height}px`;
}

async function start() {
  const bytes = Uint8Array.from(atob(JSON.parse(part("data").textContent)), (character) => character.charCodeAt(0));
  const example = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
  /** @type {unknown[]} */
  const tuples = [];
  /** @type {(thing: unknown) => unknown} Undoes `_Packer` of player.py. */
  const unpack = (thing) => {
    if (!Array.isArray(thing)) return thing;
    const [type, ...values] = thing.map(unpack);
    if (typeof type === "number") return tuples[type];
    const named = () => ({ type, ...Object.fromEntries(values.map((value, i) => [example.fields[String(type)][i], value])) });
    return (tuples[tuples.length] = type ? named() : values);
  };
  for (const name in example.decks) example.decks[name] = unpack(example.decks[name]);
  new Player(example);
  // In a notebook, the page around this one makes room for it.
  new ResizeObserver(() => parent.postMessage({ playerHeight: document.body.offsetHeight }, "*")).observe(document.body);
}

if (typeof DecompressionStream === "function") start();
