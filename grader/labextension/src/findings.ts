/** Marks the lines that findings name, and goes from a finding to its line. */

import { type Range, StateEffect, StateField } from "@codemirror/state";
import { Decoration, type DecorationSet, EditorView } from "@codemirror/view";
import type { CodeCell } from "@jupyterlab/cells";
import type { CodeMirrorEditor } from "@jupyterlab/codemirror";
import type { Notebook } from "@jupyterlab/notebook";
import { batched, codeCells, holds, type Mark, type Result, resultOf, subjectOf, textOf } from "./lesson";
import { followLines } from "./lines";

const setMarks = StateEffect.define<DecorationSet>();
const marksField = StateField.define<DecorationSet>({
  create: () => Decoration.none,
  update: (marks, { changes, effects }) => effects.findLast((each) => each.is(setMarks))?.value ?? marks.map(changes),
  provide: (field) => EditorView.decorations.from(field),
});

/** One mark a line. Results of an older text count only while there is none of the present text, and are faded. */
function marksOf(notebook: Notebook, cell: CodeCell): (Mark & { faded: boolean })[] {
  const text = textOf(cell);
  const results = codeCells(notebook).flatMap((holder) => {
    const result = resultOf(holder);
    return result && subjectOf(notebook, holder, result) === cell ? [result] : [];
  });
  const faded = !results.some((result) => holds(cell, result));
  const byLine = new Map<number, Mark & { faded: boolean }>();
  for (const { source, marks } of results.filter((result) => faded || holds(cell, result))) {
    const places = followLines(source, text);
    for (const mark of marks) {
      const { line, same } = places[mark.line - 1] ?? {};
      if (line && same && !byLine.has(line)) byLine.set(line, { ...mark, line, faded });
    }
  }
  return [...byLine.values()].sort((a, b) => a.line - b.line);
}

export function markFindings(notebook: Notebook): void {
  const subjects = new Set(
    codeCells(notebook).map((holder) => {
      const result = resultOf(holder);
      return result?.marks.length ? subjectOf(notebook, holder, result) : undefined;
    }),
  );
  for (const cell of codeCells(notebook)) {
    const editor = cell.editor as CodeMirrorEditor | null;
    const present = editor?.state.field(marksField, false);
    if (!editor || !(subjects.has(cell) || present?.size)) continue;
    if (!present) editor.injectExtension(marksField);
    const lines = marksOf(notebook, cell).map(({ line, severity, message, faded }): Range<Decoration> => {
      const attributes = { title: message, "data-finding": message.split(":")[0] ?? "", "data-severity": severity };
      const decoration = Decoration.line({ class: `clinic-mark${faded ? " clinic-faded" : ""}`, attributes });
      return decoration.range(editor.doc.line(line).from);
    });
    editor.editor.dispatch({ effects: setMarks.of(Decoration.set(lines)) });
  }
}

async function goTo(notebook: Notebook, cell: CodeCell, line: number): Promise<void> {
  notebook.deselectAll();
  notebook.activeCellIndex = notebook.widgets.indexOf(cell);
  cell.inputHidden = false;
  if (!cell.inViewport) await notebook.scrollToCell(cell, "start");
  await cell.ready;
  notebook.mode = "edit";
  const view = (cell.editor as CodeMirrorEditor).editor;
  const { from, text } = view.state.doc.line(Math.min(line, view.state.doc.lines));
  const anchor = from + text.length - text.trimStart().length;
  view.dispatch({ selection: { anchor }, effects: EditorView.scrollIntoView(anchor, { y: "center" }) });
  view.focus();
}

/** Goes to the next marked line below the cursor, and from the last one to the first. */
export async function goToNextMark(notebook: Notebook): Promise<void> {
  const places = codeCells(notebook).flatMap((cell) => marksOf(notebook, cell).map(({ line }) => ({ cell, line })));
  const cursor = notebook.mode === "edit" ? (notebook.activeCell?.editor?.getCursorPosition().line ?? 0) + 1 : 0;
  const isBelow = ({ cell, line }: (typeof places)[number]) =>
    cell === notebook.activeCell ? line > cursor : notebook.widgets.indexOf(cell) > notebook.activeCellIndex;
  const next = places.find(isBelow) ?? places[0];
  if (next) await goTo(notebook, next.cell, next.line);
}

/** The quote that a click on `target` means: itself, or the first one of the finding that it is in. */
function quoteAt(target: Element): Element | null | undefined {
  const finding = target.closest(".clinic-error, .clinic-warning, .clinic-unsupported");
  return target.closest(".clinic-quote") ?? finding?.querySelector(".clinic-quote");
}

function follow(notebook: Notebook, quote: Element): void {
  const holder = codeCells(notebook).find((cell) => cell.node.contains(quote));
  const line = Number(/\d+/.exec(quote.firstElementChild?.textContent ?? "")?.[0]);
  if (!holder || !line) return;
  const result: Result = resultOf(holder) ?? { source: textOf(holder), marks: [] };
  const cell = subjectOf(notebook, holder, result);
  if (cell) void goTo(notebook, cell, followLines(result.source, textOf(cell))[line - 1]?.line ?? line);
}

/** Makes each quoted line in an output a link, for the mouse and the keyboard. */
export function linkFindings(notebook: Notebook): void {
  const { node } = notebook;
  const label = batched(() => {
    for (const quote of node.querySelectorAll<HTMLElement>(".clinic-quote:not([role])")) {
      Object.assign(quote, { role: "link", tabIndex: 0, title: "Go to this line" });
    }
  });
  const observer = new MutationObserver(label);
  observer.observe(node, { childList: true, subtree: true });
  notebook.disposed.connect(() => observer.disconnect());
  node.addEventListener("click", ({ target }) => {
    const quote = target instanceof Element && quoteAt(target);
    if (quote && !window.getSelection()?.toString()) follow(notebook, quote); // not after selecting text to copy
  });
  node.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target instanceof Element && event.target.matches(".clinic-quote")) {
      event.preventDefault();
      event.stopPropagation();
      follow(notebook, event.target);
    }
  });
}
