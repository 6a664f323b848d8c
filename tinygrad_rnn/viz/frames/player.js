// The controls. What is shown is a function of one small state, which the address holds.

/** @typedef {{frame: number, loss: string, view: number, cell: string}} State */

const SECONDS_PER_FRAME = 1.8;
const MOST_NAMED_TICKS = 20;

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

  get view() {
    return this.example.views[this.state.view];
  }

  /**
   * Whatever the address holds that this run lacks is left out.
   * @returns {State}
   */
  fromAddress() {
    const address = new URLSearchParams(location.hash.slice(1));
    const { views, losses, cells } = this.example;
    const view = Math.max(0, views.findIndex(({ window }) => String(window) === address.get("window")));
    const frame = Math.trunc(Number(address.get("frame"))) || 1;
    const [loss, cell] = [address.get("loss") ?? "", address.get("cell") ?? ""];
    return {
      frame: Math.max(1, Math.min(frame, views[view].frames.length)) - 1,
      loss: Object.hasOwn(losses, loss) ? loss : "",
      view,
      cell: Object.hasOwn(cells, cell) ? cell : "",
    };
  }

  /** @param {boolean} replace  whether Back should skip the view that is being left */
  toAddress(replace) {
    const { frame, loss, cell } = this.state;
    const fields = Object.entries({ frame: frame + 1, loss, window: this.view.window, cell });
    const address = new URLSearchParams(fields.filter(([, value]) => value).map(([name, value]) => [name, String(value)]));
    try {
      history[replace ? "replaceState" : "pushState"](null, "", `#${address}`);
    } catch {
      // A notebook's frame has no address of its own.
    }
  }

  /** @param {Partial<State>} change */
  show(change, replace = false) {
    const state = { ...this.state, ...change };
    state.frame = Math.max(0, Math.min(state.frame, this.example.views[state.view].frames.length - 1));
    if (JSON.stringify(state) === JSON.stringify(this.state)) return;
    this.state = state;
    this.toAddress(replace);
    this.draw();
  }

  /** @param {number} frame */
  goTo(frame, replace = false) {
    this.play(false);
    this.show({ frame }, replace);
  }

  /**
   * Chunks change the order of the frames, so stay at the same cell and not at the same number.
   * @param {number} view
   */
  chooseWindow(view) {
    const { name } = this.view.frames[this.state.frame];
    const { frames } = this.example.views[view];
    const same = frames.findIndex((frame) => frame.name === name);
    this.show({ view, frame: same >= 0 ? same : frames.findIndex((frame) => frame.name.startsWith("loss")) });
  }

  /** @param {string} cell  "" closes it */
  open(cell) {
    this.show({ cell });
    part(cell ? "opened" : "open").focus({ preventScroll: !cell });
  }

  /** @param {boolean} isOn */
  play(isOn) {
    clearInterval(this.timer);
    part("play").setAttribute("aria-pressed", String(isOn));
    part("play").textContent = isOn ? "Pause" : "Play";
    if (!isOn) return;
    const isAtTheEnd = () => this.state.frame === this.view.frames.length - 1;
    if (isAtTheEnd()) this.show({ frame: 0 });
    this.timer = setInterval(() => {
      this.show({ frame: this.state.frame + 1 }, true);
      if (isAtTheEnd()) this.play(false);
    }, 1000 * SECONDS_PER_FRAME);
  }

  fillIn() {
    const { losses, views, steps, footer, size } = this.example;
    part("loss").append(new Option("all", ""), ...Object.entries(losses).map(([id, name]) => new Option(`${name} alone`, id)));
    part("loss").disabled = !Object.keys(losses).length;
    views.forEach(({ window }, position) => {
      const name = window === steps ? "no cut" : `${window} step${window === 1 ? "" : "s"}`;
      part("window").append(new Option(window ? name : "as run", String(position)));
    });
    part("window").disabled = views.length < 2;
    part("note").textContent = footer;
    if (this.example.items.some((item) => item.type === "Table" && !item.as_numbers)) this.addLegend();
    part("board").setAttribute("viewBox", `0 0 ${size.width} ${size.board + 4}`);
    part("player").classList.toggle("embedded", location.protocol === "about:");
    part("player").hidden = false;
  }

  addLegend() {
    ["Values", "gradients"].forEach((name, kind) => {
      part("note").append(` ${name}`);
      this.example.heatColours[kind].forEach((colour, sign) => {
        addHtml(part("note"), "b", "", "+−"[sign]).style.background = `light-dark(${colour}, ${this.example.dark[colour]})`;
      });
    });
  }

  listen() {
    part("previous").onclick = () => this.goTo(this.state.frame - 1);
    part("next").onclick = () => this.goTo(this.state.frame + 1);
    part("play").onclick = () => this.play(part("play").getAttribute("aria-pressed") === "false");
    part("frame").oninput = () => this.goTo(Number(part("frame").value), true);
    part("loss").onchange = () => this.show({ loss: part("loss").value });
    part("window").onchange = () => this.chooseWindow(Number(part("window").value));
    part("open").onclick = () => this.open(this.view.frames[this.state.frame].cell ?? "");
    part("close").onclick = () => this.open("");
    addEventListener("hashchange", () => {
      this.play(false);
      this.state = this.fromAddress();
      this.draw();
    });
    addEventListener("keydown", (event) => this.pressed(event));
    addEventListener("click", (event) => this.clicked(event));
    addEventListener("pointermove", (event) => explain(event.target, event));
    addEventListener("focusin", (event) => explain(event.target));
  }

  /** @param {MouseEvent} event */
  clicked(event) {
    const target = /** @type {SVGElement} */ (event.target);
    if (!this.activate(target)) explain(target, event);
  }

  /**
   * Opens the cell, or chooses the loss, that this element stands for.
   * @param {SVGElement} target
   */
  activate({ dataset: { cell, loss } }) {
    if (cell) this.open(cell === this.state.cell ? "" : cell);
    if (loss) this.show({ loss: loss === this.state.loss ? "" : loss });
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
    else if (event.key === "Escape" && this.state.cell) this.open("");
    else if (target.matches("button, select") || !["Enter", " "].includes(event.key)) return;
    else if (!this.activate(target) && event.key === " ") part("play").click();
    event.preventDefault();
  }

  draw() {
    const { example, state, view } = this;
    const frame = view.frames[state.frame];
    const painter = new Painter(example, view, state.loss);
    const focused = /** @type {SVGElement} */ (document.activeElement).dataset.loss;
    for (const id of ["panels", "ops"]) part(id).replaceChildren();
    part("explanation").hidden = true;

    part("caption").textContent = state.loss ? `${frame.caption} (${example.losses[state.loss]} alone)` : frame.caption;
    this.drawBoard(painter);
    part("panels").hidden = Boolean(state.cell);
    part("opened").hidden = !state.cell;
    if (state.cell) {
      const [title, panel] = example.cells[state.cell];
      part("opened-title").textContent = title;
      painter.panel(part("ops"), example.panels[panel]);
    } else {
      for (const panel of frame.panels) painter.panel(addHtml(part("panels"), "div", "panel"), example.panels[panel]);
    }
    this.drawControls(frame);
    if (focused) /** @type {SVGElement | null} */ (document.querySelector(`[data-loss="${focused}"]`))?.focus();
    const stage = part("stage");
    stage.scrollLeft = (stage.scrollWidth * frame.focus) / example.size.width - stage.clientWidth / 2;
  }

  /**
   * Each cue has a group, which is left alone for as long as its item stays and the numbers are the same.
   * @param {Painter} painter
   */
  drawBoard(painter) {
    const board = part("board");
    const { frame, view, loss } = this.state;
    if (board.dataset.numbers !== `${view} ${loss}`) {
      board.dataset.numbers = `${view} ${loss}`;
      board.replaceChildren();
      this.view.cues.forEach(() => addSvg(board, "g", {}));
    }
    this.view.cues.forEach(([item, start, stop], cue) => {
      const group = board.children[cue];
      if (frame < start || frame >= stop) group.replaceChildren();
      else if (!group.firstChild) painter.item(group, this.example.items[item]);
    });
  }

  /** @param {Frame} frame */
  drawControls(frame) {
    const { frames } = this.view;
    part("frame").max = String(frames.length - 1);
    part("frame").value = String(this.state.frame);
    part("frame").setAttribute("aria-valuetext", frame.caption);
    part("loss").value = this.state.loss;
    part("window").value = String(this.state.view);
    part("open").disabled = !frame.cell;
    part("ticks").replaceChildren();
    for (const { name, tick } of frames) {
      addHtml(part("ticks"), "span", name.split(" ")[0], frames.length <= MOST_NAMED_TICKS ? tick : "");
    }
  }
}

/**
 * Says what a number is: the one under the pointer, or all those of the table that has the focus.
 * @param {EventTarget | null} target
 * @param {MouseEvent} [pointer]
 */
function explain(target, pointer) {
  const element = target instanceof Element ? [target, target.parentElement].find((own) => own && meanings.has(own)) : null;
  const explanation = part("explanation");
  explanation.hidden = !element;
  if (!element) return;
  const box = element.getBoundingClientRect();
  const [x, y] = pointer ? [pointer.clientX, pointer.clientY] : [box.left, box.bottom];
  explanation.textContent = meanings.get(element)?.([(x - box.left) / box.width, (y - box.top) / box.height]) ?? "";
  explanation.style.left = "0";
  const { width, height } = explanation.getBoundingClientRect();
  explanation.style.left = `${Math.max(8, Math.min(x, innerWidth - width - 8))}px`;
  explanation.style.top = `${y + 18 + height < innerHeight ? y + 18 : y - 18 - height}px`;
}

unpacked(JSON.parse(part("data").textContent)).then((example) => {
  new Player(example);
  // In a notebook, the page around this one makes room for it.
  new ResizeObserver(() => parent.postMessage({ playerHeight: document.body.offsetHeight }, "*")).observe(document.body);
});
