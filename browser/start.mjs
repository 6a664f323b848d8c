// Stands in for pyodide.mjs, beside which runtime.py puts it. Both the site and the tests start Python through it.

import { loadPyodide as loadBarePyodide } from "./pyodide.mjs";
import { instance } from "./viz.mjs";

/**
 * Pyodide with every package of its lock file loaded, and with Graphviz where viz/rendering.py looks for it.
 * @param {object} [options] those of Pyodide's own `loadPyodide`
 */
export async function loadPyodide(options) {
  const [pyodide, vizjs] = await Promise.all([loadBarePyodide(options), instance()]);
  globalThis.vizjs = vizjs;
  const wanted = Object.keys(pyodide.lockfile.packages);
  const loaded = await pyodide.loadPackage(wanted, { messageCallback() {} }); // it only logs a failed download
  if (loaded.length < wanted.length) throw new Error(`Only ${loaded.length} of ${wanted.length} packages were loaded.`);
  // IPython raises the limit to this as it loads. If that changes it, Pyodide miscounts the depth of the stack in
  // every later cell, and Hypothesis fails with a RecursionError.
  pyodide.runPython("import sys; sys.setrecursionlimit(3000)");
  return pyodide;
}
