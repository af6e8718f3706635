/** The commands, in the palette and on the keyboard. */

import type { JupyterFrontEnd } from "@jupyterlab/application";
import type { ICommandPalette } from "@jupyterlab/apputils";
import { CodeCell } from "@jupyterlab/cells";
import type { INotebookTracker } from "@jupyterlab/notebook";
import { type Action, barOf } from "./exercises";
import { goToNextMark } from "./findings";
import { isLesson } from "./lesson";

const LABELS: Record<Action, string> = {
  check: "Check This Exercise",
  hint: "Show the Next Hint",
  reset: "Reset This Exercise, or Undo That",
};

export function addCommands(app: JupyterFrontEnd, notebooks: INotebookTracker, palette: ICommandPalette | null): void {
  const activeBar = () => {
    const bar = notebooks.activeCell instanceof CodeCell ? barOf(notebooks.activeCell) : undefined;
    return bar?.isHidden ? undefined : bar;
  };
  const add = (name: string, label: string, isEnabled: () => boolean, execute: () => unknown) => {
    const command = `cuda-clinic:${name}`;
    app.commands.addCommand(command, { label, isEnabled, execute });
    palette?.addItem({ command, category: "CUDA Clinic" });
  };

  const onExercise = () => activeBar() !== undefined;
  for (const [action, label] of Object.entries(LABELS)) {
    add(action, label, onExercise, () => activeBar()?.perform(action as Action));
  }
  add(
    "next-finding",
    "Go to the Next Finding",
    () => notebooks.currentWidget !== null && isLesson(notebooks.currentWidget.content),
    () => notebooks.currentWidget && goToNextMark(notebooks.currentWidget.content),
  );
  app.commands.addKeyBinding({ command: "cuda-clinic:check", keys: ["Accel Shift Enter"], selector: ".jp-Notebook" });
  app.commands.addKeyBinding({ command: "cuda-clinic:next-finding", keys: ["F8"], selector: ".jp-Notebook" });
}
