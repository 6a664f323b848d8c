// node pytest.mjs ARGUMENTS: pytest under Pyodide, on the files of the current folder. run_tests.py starts it.

import { loadPyodide } from "./start.mjs";

const pyodide = await loadPyodide();
pyodide.mountNodeFS("/checkout", process.cwd());
pyodide.globals.set("arguments", pyodide.toPy(process.argv.slice(2)));
process.exitCode = pyodide.runPython(`
import os, sys, pytest
os.chdir("/checkout")
sys.dont_write_bytecode = True
int(pytest.main(arguments))
`);
