"""A text and a model small enough to train in a blink."""

from pathlib import Path

TEXT = "".join(f'{who} said "{what}" (café 한글)\n' for what in ("yes", "no", "so") for who in ("Ann", "Bo")) * 5
TINY = {"hidden": 8, "embedding": 4, "window": 6, "batch": 3, "steps": 12}
FLAGS = [part for name, value in TINY.items() for part in (f"--{name}", str(value))]

# Written once, by lm.train(TEXT, VERSION_1, **TINY | {"steps": 60}). Never rewrite it: users have such files.
VERSION_1 = Path(__file__).with_name("version-1.safetensors")
