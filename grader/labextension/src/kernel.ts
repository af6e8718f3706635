/** Calls the functions of `cuda_clinic.notebook.editor` in a notebook's kernel. */

import type { NotebookPanel } from "@jupyterlab/notebook";

interface Functions {
  set_cells(cells: { kind: string; source: string; gradeId?: string }[]): null;
  take_hint(exercise: string): null;
  reset(exercise: string, oldText: string): string;
}

interface Evaluated<T> {
  data?: { "application/json"?: { value: T; error?: string } };
  evalue?: string;
}

/** The request is sent at once, so the kernel handles it before any cell that is run afterwards. */
export async function call<Name extends keyof Functions>(
  panel: NotebookPanel,
  name: Name,
  ...values: Parameters<Functions[Name]>
): Promise<ReturnType<Functions[Name]>> {
  const kernel = panel.sessionContext.session?.kernel;
  if (!kernel) throw new Error("The notebook has no kernel. Choose Kernel > Restart Kernel, and try again.");
  const literal = JSON.stringify(JSON.stringify([name, ...values])); // a JSON string is also a Python string
  const reply = `__import__("importlib").import_module("cuda_clinic.notebook.editor").call(${literal})`;
  const { content } = await kernel.requestExecute({ code: "", silent: true, user_expressions: { reply } }).done;
  if (content.status !== "ok") throw new Error("The kernel dropped the request after an error. Try again.");
  const { data, evalue } = content.user_expressions.reply as Evaluated<ReturnType<Functions[Name]>>;
  const result = data?.["application/json"];
  if (!result || result.error) throw new Error(result?.error ?? `The kernel could not do this: ${evalue}`);
  return result.value;
}
