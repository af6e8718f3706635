/** The Check, Hint and Reset buttons under an answer, and what keeps a check true to the editor's text. */

import { CodeCell } from "@jupyterlab/cells";
import { NotebookActions, NotebookPanel } from "@jupyterlab/notebook";
import { type PanelLayout, Widget } from "@lumino/widgets";
import { call } from "./kernel";
import { callerOf, codeCells, exerciseOf, gradeIdOf, holds, isCurrent, isLesson, resultOf, textOf } from "./lesson";

export type Action = "check" | "hint" | "reset";

const STANDINGS = {
  passed: "✓ Passed",
  failed: "✗ Not passed",
  missing: "",
  unchecked: "? Could not be checked",
  changed: "Changed since the last check",
  other: "Another cell was judged, not this one",
};
const bars = new WeakMap<CodeCell, ExerciseBar>();

export function barOf(cell: CodeCell): ExerciseBar | undefined {
  return bars.get(cell);
}

class ExerciseBar extends Widget {
  private readonly buttons: Record<Action, HTMLButtonElement>;
  private readonly status = document.createElement("span");
  private exercise = "";
  private busy = false;
  /** Why the last action failed. It is shown until the answer or its verdict changes. */
  private problem?: { message: string; state: string };
  /** The text before a reset and after it. The reset can be undone until the text changes again. */
  private lastReset?: { before: string; after: string };

  constructor(
    private readonly panel: NotebookPanel,
    private readonly cell: CodeCell,
  ) {
    super();
    this.addClass("clinic-bar");
    this.node.role = "group";
    this.buttons = {
      check: this.addButton("check", "Check", "Judge this answer as it stands"),
      hint: this.addButton("hint", "Hint", "Show the next hint"),
      reset: this.addButton("reset", "Reset", "Put the starter back. This can be undone"),
    };
    this.status.role = "status";
    this.node.append(this.status);
  }

  private addButton(action: Action, label: string, title: string): HTMLButtonElement {
    const button = Object.assign(document.createElement("button"), { textContent: label, title });
    button.className = `clinic-${action}-button`;
    button.addEventListener("click", (event) => {
      if (event.detail <= 1) void this.perform(action); // not for the second click of a double click
    });
    button.addEventListener("keydown", (event) => {
      if (event.key === "Enter" || event.key === " ") event.stopPropagation(); // the notebook has its own use for them
    });
    return this.node.appendChild(button);
  }

  refresh(exercise = this.exercise): void {
    this.exercise = exercise;
    const text = textOf(this.cell);
    if (this.lastReset?.after !== text) this.lastReset = undefined;
    if (this.problem?.state !== this.state()) this.problem = undefined;
    const standing = this.standing();
    this.node.ariaLabel = `Exercise ${exercise}`;
    this.buttons.hint.hidden = !callerOf(this.panel.content, "hints", exercise);
    this.buttons.reset.textContent = this.lastReset ? "Undo reset" : "Reset";
    this.status.textContent = this.busy ? "Working…" : (this.problem?.message ?? STANDINGS[standing]);
    this.status.className = this.busy || this.problem ? "" : `clinic-status-${standing}`;
  }

  private standing(): keyof typeof STANDINGS {
    const checker = callerOf(this.panel.content, "check", this.exercise);
    const result = checker && resultOf(checker);
    if (!result?.status) return "missing";
    if (!isCurrent(this.panel.content, result)) return "changed";
    return holds(this.cell, result) ? result.status : "other";
  }

  private state(): string {
    return this.standing() + textOf(this.cell);
  }

  async perform(action: Action): Promise<void> {
    if (this.busy) return;
    this.busy = true;
    this.problem = undefined;
    this.refresh();
    try {
      const { sessionContext } = this.panel;
      await sessionContext.ready;
      if (!sessionContext.session?.kernel) await sessionContext.startKernel();
      await this[action]();
    } catch (error) {
      this.problem = { message: (error as Error).message.replaceAll("`", ""), state: this.state() };
    }
    this.busy = false;
    if (!this.isDisposed) this.refresh();
  }

  private async check(): Promise<void> {
    await this.run(callerOf(this.panel.content, "check", this.exercise) ?? this.addChecker());
  }

  private addChecker(): CodeCell {
    const notebook = this.panel.content;
    const index = notebook.widgets.indexOf(this.cell) + 1;
    notebook.model?.sharedModel.insertCell(index, { cell_type: "code", source: `check("${this.exercise}")` });
    return notebook.widgets[index] as CodeCell;
  }

  private async hint(): Promise<void> {
    const hints = callerOf(this.panel.content, "hints", this.exercise);
    if (!hints) throw new Error("This exercise has no hints here.");
    await call(this.panel, "take_hint", this.exercise);
    await this.run(hints);
  }

  private async reset(): Promise<void> {
    if (this.lastReset) {
      this.replaceText(this.lastReset.before);
      return;
    }
    const before = textOf(this.cell);
    const after = await call(this.panel, "reset", this.exercise, before);
    if (textOf(this.cell) !== before) throw new Error("You edited the answer meanwhile, so it was not reset.");
    if (after === before) return;
    this.replaceText(after);
    this.lastReset = { before, after };
  }

  /** As one step of the editor's own undo history. The old text's output goes, since it no longer applies. */
  private replaceText(text: string): void {
    const { sharedModel, outputs } = this.cell.model;
    sharedModel.setSource(text);
    outputs.clear();
  }

  private async run(cell: CodeCell): Promise<void> {
    const { content, sessionContext } = this.panel;
    await NotebookActions.runCells(content, [cell], sessionContext);
    await content.scrollToCell(cell, resultOf(cell)?.status === "failed" ? "start" : "auto");
  }
}

/** Gives each answer its buttons, and flags each result that no longer holds. */
export function updateExercises(panel: NotebookPanel): void {
  for (const cell of codeCells(panel.content).filter((each) => !each.isPlaceholder())) {
    const result = resultOf(cell);
    cell.toggleClass("clinic-outdated", Boolean(result?.exercise && !isCurrent(panel.content, result)));
    cell.toggleClass("clinic-edited", Boolean(result && !result.exercise && !holds(cell, result)));
    cell.toggleClass("clinic-idle", cell.model.executionState === "idle");
    const exercise = exerciseOf(panel.content, cell);
    if (exercise && !bars.has(cell)) {
      const bar = new ExerciseBar(panel, cell);
      const layout = cell.layout as PanelLayout;
      layout.insertWidget(layout.widgets.findIndex((part) => part.hasClass("jp-Cell-inputWrapper")) + 1, bar);
      bars.set(cell, bar);
    }
    bars.get(cell)?.setHidden(!exercise);
    if (exercise) bars.get(cell)?.refresh(exercise);
  }
}

/** However a `check` cell is run, it gets the editor's text first, and a failure is shown from its first line. */
export function assistChecks(): void {
  NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
    const panel = notebook.parent;
    if (!(panel instanceof NotebookPanel && /\bcheck\(/.test(textOf(cell)) && isLesson(notebook))) return;
    const cells = notebook.widgets.map((each) => ({
      kind: each.model.type,
      source: textOf(each),
      gradeId: gradeIdOf(each),
    }));
    // If this fails, `check` says which other text it judged.
    call(panel, "set_cells", cells).catch(console.warn);
  });
  NotebookActions.executed.connect((_, { notebook, cell }) => {
    if (cell instanceof CodeCell && resultOf(cell)?.status === "failed") {
      requestAnimationFrame(() => void notebook.scrollToCell(cell, "start"));
    }
  });
}
