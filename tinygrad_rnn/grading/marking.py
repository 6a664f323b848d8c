"""Mark a class: a table of marks, a page of feedback for each student, and the commonest mistakes."""

import csv
import io
import json
import os
import runpy
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from .handed_in import Work, collect
from .output import check_free, write_folder
from .process import Process

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>{student}</title>
<style>
body {{ max-width: 60rem; margin: auto; padding: 1rem; font-family: sans-serif; line-height: 1.4 }}
pre {{ white-space: pre-wrap; overflow-wrap: anywhere }}
</style>
<h1>{student}: {total}</h1>
{body}
</html>
"""


@dataclass
class Marked:
    """One file's report on each part, and what else its student should know."""

    file: str
    reports: dict[str, Any]
    notes: list[str]

    @property
    def total(self) -> int:
        return sum(report.points for report in self.reports.values())


def mark_class(folder: Path, submissions: Path, out: Path, timeout: float, gradescope: bool) -> str:
    """Mark the work in `submissions` against the assignment in `folder`. Returns the summary, which it also writes."""
    checks = folder / "checks.py"
    assignment = runpy.run_path(str(checks)).get("ASSIGNMENT") if checks.is_file() else None
    if assignment is None:
        raise ValueError(f"{folder} is no assignment. Give a folder whose checks.py defines ASSIGNMENT.")
    students, notices = collect(submissions, folder, assignment.wanted)
    if not students:
        raise ValueError("\n".join([f"{submissions} holds no .py file, notebook, folder or zip to mark.", *notices]))
    pages = {student: f"{student}.html" for student in students}
    results = {s: f"{s}/results.json" if len(students) > 1 else "results.json" for s in students if gradescope}
    check_free(out, "grade", ["marks.csv", "summary.txt", *pages.values(), *results.values()])
    points = assignment.points

    def best_of(works: list[Work]) -> Marked:
        marked = [_marked(assignment, checks, work, timeout) for work in works]
        best = max(marked, key=lambda each: each.total)
        if len(marked) > 1:
            totals = ", ".join(f"{each.file} earns {each.total}" for each in marked)
            best.notes.append(f"More than one file for one student: {totals}. {best.file} counts.")
            notices.append(best.notes[-1])
        return best

    pool = ThreadPoolExecutor(min(4, os.cpu_count() or 1))  # each thread mostly waits for a student's process
    try:
        progress = tqdm(pool.map(best_of, students.values()), "Marking", len(students), unit="student")
        marks = dict(zip(students, progress, strict=True))
    finally:
        pool.shutdown(cancel_futures=True)

    summary = "\n".join([f"Marked {len(marks)} in {out / 'marks.csv'}.", *sorted(notices), *_commonest(marks)])
    texts = {"marks.csv": _table(marks, points), "summary.txt": summary + "\n"}
    texts |= {name: _page(student, marks[student], points) for student, name in pages.items()}
    texts |= {name: _for_gradescope(marks[student], points) for student, name in results.items()}
    write_folder(out, "grade", texts)
    return summary


def _marked(assignment: Any, checks: Path, work: Work, timeout: float) -> Marked:
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        closing(Process(checks, work, Path(folder), timeout)) as process,
        np.errstate(all="ignore"),
    ):
        reports = assignment.mark(process.ask)
    passed = all(report.passed for report in reports.values())
    return Marked(work.file, reports, [] if passed else list(dict.fromkeys(process.errors)))


def _commonest(marks: dict[str, Marked]) -> list[str]:
    counts: Counter[str] = Counter()
    for marked in marks.values():
        for part, report in marked.reports.items():
            if not report.passed:
                what = report.mistake or ("It did not run." if report.problem else "Wrong in a way that has no name.")
                counts.update(f"{part}: {mistake}" for mistake in what.split(" Also: "))
    lines = [f"{count:5}  {mistake}" for mistake, count in counts.most_common(10)]
    return ["The commonest mistakes, by the number of students:", *lines] if lines else ["Nobody made a mistake."]


def _table(marks: dict[str, Marked], points: dict[str, int]) -> str:
    """Excel reads UTF-8 only after a byte-order mark, and runs a cell that starts like a formula."""
    table = io.StringIO()
    rows = csv.writer(table)
    rows.writerow(["student", *points, "total"])
    for student, marked in marks.items():
        name = f"'{student}" if student.lstrip().startswith(("=", "+", "-", "@")) else student
        rows.writerow([name, *(report.points for report in marked.reports.values()), marked.total])
    return "\ufeff" + table.getvalue()


def _page(student: str, marked: Marked, points: dict[str, int]) -> str:
    body = [f"<p>{escape(note)}</p>" for note in [f"The file marked is {marked.file}.", *marked.notes]]
    for part, report in marked.reports.items():
        body += [f"<h2>{escape(part)}: {report.points} of {points[part]}</h2>", f"<pre>{escape(str(report))}</pre>"]
    return PAGE.format(student=escape(student), total=f"{marked.total} of {sum(points.values())}", body="\n".join(body))


def _for_gradescope(marked: Marked, points: dict[str, int]) -> str:
    tests = [
        {"name": part, "score": report.points, "max_score": points[part], "output": str(report)}
        for part, report in marked.reports.items()
    ]
    text = "\n".join(marked.notes)
    results = {"score": marked.total, "output": text, "output_format": "text", "test_output_format": "text"}
    return json.dumps(results | {"tests": tests}, indent=1)
