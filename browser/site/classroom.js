// What the site adds to JupyterLite: it saves each change, and says what to do when Python is stuck or did not load.
export {};

const SAVE_AFTER = 150; // milliseconds without a change
const STUCK_AFTER = 1000; // milliseconds after Stop

/** @returns {Promise<any>} JupyterLab's application, once it has started */
async function application() {
  while (!("jupyterapp" in window)) await new Promise((resolve) => setTimeout(resolve, 50));
  return window.jupyterapp;
}

/**
 * Replace the notice at the bottom of the page.
 * @param {string} text
 * @param {string} label  of its button
 * @param {() => void} action
 */
function notify(text, label, action) {
  dismiss();
  const notice = Object.assign(document.createElement("div"), { id: "notice", role: "alert", textContent: `${text} ` });
  notice.style.cssText =
    "position: fixed; inset: auto 0 0; z-index: 9999; padding: 1em; font: 16px sans-serif; color: #000; background: #fdf1d3";
  const button = Object.assign(document.createElement("button"), { textContent: label });
  button.onclick = () => {
    dismiss();
    action();
  };
  notice.append(button);
  document.body.append(notice);
}

function dismiss() {
  document.getElementById("notice")?.remove();
}

/** @param {any} context  an open document */
function saveEachChange(context) {
  let timer = 0;
  let saving = context.ready;
  const save = () => {
    saving = saving.then(() => context.isDisposed || context.save()).catch(console.error); // JupyterLab shows it too
  };
  context.model.contentChanged.connect(() => {
    clearTimeout(timer);
    timer = setTimeout(save, SAVE_AFTER);
  });
}

const app = await application();
const kernel = () => app.shell.currentWidget?.context?.sessionContext.session?.kernel;

const watched = new WeakSet();
function watchCurrentDocument() {
  const context = app.shell.currentWidget?.context;
  if (!context || watched.has(context)) return;
  watched.add(context);
  if (context.path.endsWith(".ipynb") || context.path.endsWith(".py")) saveEachChange(context);
}
app.shell.currentChanged.connect(watchCurrentDocument);
watchCurrentDocument();

// A browser cannot interrupt Python in the middle of a loop.
app.commands.commandExecuted.connect((/** @type {unknown} */ _, /** @type {{id: string}} */ { id }) => {
  if (id.includes("restart")) dismiss();
  if (!id.includes("interrupt")) return;
  const stuck = setTimeout(() => {
    const text = "Stop cannot end a running cell in a browser. Restart Python, then run your cells again. Your code is kept.";
    notify(text, "Restart", () => kernel()?.restart());
  }, STUCK_AFTER);
  const answered = () => {
    clearTimeout(stuck);
    dismiss();
  };
  if (kernel()) kernel().requestIsComplete({ code: "" }).then(answered, answered);
  else answered();
});

// From the kernel.mjs of any tab. One whose Python is running has nothing to load.
new BroadcastChannel("download-failed").onmessage = () => {
  if (["idle", "busy"].includes(kernel()?.status)) return;
  const text = "Python could not be loaded. Check your network connection, then reload. Your work is saved.";
  notify(text, "Reload", () => location.reload());
};
