// How the site's kernel starts Python: as start.mjs does, and then with site_startup.py.

// When a download fails, Pyodide and JupyterLite wait for ever or go on without it. So we tell classroom.js.
/** @param {unknown} error */
function failed(error) {
  new BroadcastChannel("download-failed").postMessage(null);
  throw error;
}

const plainFetch = globalThis.fetch;
globalThis.fetch = (...request) => plainFetch(...request).catch(failed);

/** @param {object} [options] those of Pyodide's own `loadPyodide` */
export async function loadPyodide(options) {
  try {
    const pyodide = await (await import("./start.mjs")).loadPyodide(options);
    for (const name of ["site_startup.py", "svg_plots.py"]) {
      const response = await fetch(new URL(name, import.meta.url));
      if (!response.ok) throw new Error(`${name}: ${response.statusText}`);
      pyodide.FS.writeFile(`${pyodide.runPython("import site; site.getsitepackages()[0]")}/${name}`, await response.text());
    }
    const startup = "/home/pyodide/.ipython/profile_default/startup";
    pyodide.FS.mkdirTree(startup);
    pyodide.FS.writeFile(`${startup}/site.py`, "import site_startup");
    return pyodide;
  } catch (error) {
    return failed(error);
  }
}
