/** Keeps an open start page up to date, and reopens a lesson at the cell where the student was. */

import type { JupyterFrontEnd } from "@jupyterlab/application";
import { type DocumentRegistry, DocumentWidget } from "@jupyterlab/docregistry";
import type { NotebookPanel } from "@jupyterlab/notebook";
import type { IStateDB } from "@jupyterlab/statedb";
import { isLesson } from "./lesson";

const POLL_MILLISECONDS = 1000;

function isStartPage({ path, model }: DocumentRegistry.Context): boolean {
  return path.endsWith("Start.md") && !model.dirty && model.toString().startsWith("<!-- CUDA Clinic");
}

/** Any kernel or terminal may rewrite the page, so its file is polled while it is in sight. */
export function followStartPage(app: JupyterFrontEnd): void {
  const poll = async () => {
    for (const widget of document.hidden ? [] : [...app.shell.widgets("main")]) {
      if (!(widget instanceof DocumentWidget && widget.isVisible && isStartPage(widget.context))) continue;
      const file = await app.serviceManager.contents.get(widget.context.path, { content: false });
      if (file.last_modified !== widget.context.contentsModel?.last_modified) await widget.context.revert();
    }
  };
  const pollLater = () => window.setTimeout(() => poll().then(pollLater, pollLater), POLL_MILLISECONDS);
  pollLater();
}

export async function rememberPlace(panel: NotebookPanel, state: IStateDB): Promise<void> {
  await panel.context.ready;
  await panel.revealed;
  const notebook = panel.content;
  if (panel.isDisposed || !isLesson(notebook)) return;
  const key = () => `cuda-clinic:${panel.context.path}`;
  const saved = await state.fetch(key());
  const index = notebook.widgets.findIndex((cell) => cell.model.id === saved);
  notebook.activeCellChanged.connect((_, cell) => {
    if (cell && !notebook.isDisposed) void state.save(key(), cell.model.id);
  });
  if (index > 0 && notebook.activeCellIndex <= 0) {
    notebook.activeCellIndex = index;
    await notebook.scrollToItem(index, "start");
  }
}
