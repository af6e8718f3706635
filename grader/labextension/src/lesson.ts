/** Reads a lesson's notebook: its cells, and what the kernel has attached to their outputs. */

import { type Cell, CodeCell } from "@jupyterlab/cells";
import type { Notebook, NotebookPanel } from "@jupyterlab/notebook";

/** A line that a finding names. */
export interface Mark {
  line: number;
  severity: "error" | "warning" | "unsupported";
  message: string;
}

/** The metadata of a run's or a check's output. `notebook/results.py` writes it. */
export interface Result {
  /** The text of the cell that was run or judged. */
  source: string;
  marks: Mark[];
  /** Only a check has the rest. This is the text of each cell that could have been judged, in order. */
  candidates?: string[];
  exercise?: string;
  status?: "passed" | "failed" | "missing" | "unchecked";
}

const EXERCISE_LINE = /^[ \t]*%%exercise[ \t]+(?:--(?:on|blocks|timeout)[ =]\S+[ \t]+|--\w+[ \t]+)*["']?(\w[\w-]*)/m;
const SETTLE_MILLISECONDS = 100;

export function textOf(cell: Cell): string {
  return cell.model.sharedModel.getSource();
}

export function gradeIdOf(cell: Cell): string | undefined {
  const id: unknown = cell.model.getMetadata("nbgrader")?.grade_id;
  return typeof id === "string" ? id : undefined;
}

export function codeCells(notebook: Notebook): CodeCell[] {
  return notebook.widgets.filter((cell) => cell instanceof CodeCell);
}

export function isLesson(notebook: Notebook): boolean {
  return codeCells(notebook).some((cell) => /^%load_ext cuda_clinic|^%%exercise /m.test(textOf(cell)));
}

export function resultOf(cell: CodeCell): Result | undefined {
  const { outputs } = cell.model;
  const all = Array.from({ length: outputs.length }, (_, index) => outputs.get(index).metadata.cuda_clinic);
  return (all as (Partial<Result> | undefined)[]).findLast(
    (found): found is Result => typeof found?.source === "string" && Array.isArray(found.marks),
  );
}

/** Whether a cell's text is still that of a result. IPython ends the text that it runs with a newline. */
export function holds(cell: Cell, result: Result): boolean {
  return textOf(cell).trimEnd() === result.source.trimEnd();
}

/** Whether a check would still choose among the same texts. An edit to a copy of the answer can change its choice. */
export function isCurrent(notebook: Notebook, check: Result): boolean {
  const then = new Set((check.candidates ?? [check.source]).map((text) => text.trimEnd()));
  const now = notebook.widgets.flatMap((cell) => {
    const text = textOf(cell).trimEnd();
    return then.has(text) || exerciseOf(notebook, cell) === check.exercise ? [text] : [];
  });
  return JSON.stringify([...then]) === JSON.stringify([...new Set(now)]);
}

/** The first cell that calls `check` or `hints` for an exercise. */
export function callerOf(notebook: Notebook, name: "check" | "hints", exercise: string): CodeCell | undefined {
  const calls = [`${name}("${exercise}")`, `${name}('${exercise}')`];
  return codeCells(notebook).find((cell) => calls.includes(textOf(cell).trim()));
}

/** The exercise that a cell answers. The lesson's own answer cell keeps its exercise whatever is typed into it. */
export function exerciseOf(notebook: Notebook, cell: Cell): string | undefined {
  const id = gradeIdOf(cell);
  const named = cell instanceof CodeCell ? EXERCISE_LINE.exec(textOf(cell))?.[1] : undefined;
  return id && id !== named && callerOf(notebook, "check", id) ? id : named;
}

/** The cell that a result is about: for a check, the answer, and otherwise the cell that holds the result. */
export function subjectOf(notebook: Notebook, holder: CodeCell, result: Result): CodeCell | undefined {
  if (!result.exercise) return holder;
  const cells = codeCells(notebook);
  const same = cells.find((cell) => holds(cell, result));
  const wasPassedOver = (cell: CodeCell) => result.candidates?.includes(textOf(cell));
  return same ?? cells.find((cell) => exerciseOf(notebook, cell) === result.exercise && !wasPassedOver(cell));
}

/** A function that calls `action` once, a moment after any number of calls. */
export function batched(action: () => void): () => void {
  let pending = false;
  return () => {
    if (pending) return;
    pending = true;
    window.setTimeout(() => {
      pending = false;
      action();
    }, SETTLE_MILLISECONDS);
  };
}

/** Calls `action` after any change to the cells, their outputs or the kernel, and when a cell first gets its editor. */
export function onChange(panel: NotebookPanel, action: () => void): void {
  const waiting = new WeakSet<Cell>();
  const schedule = batched(() => {
    if (panel.isDisposed) return;
    for (const cell of codeCells(panel.content).filter((each) => each.isPlaceholder() && !waiting.has(each))) {
      waiting.add(cell);
      void cell.ready.then(schedule);
    }
    action();
  });
  panel.content.modelContentChanged.connect(schedule);
  panel.sessionContext.statusChanged.connect(schedule);
  void panel.context.ready.then(schedule);
}
