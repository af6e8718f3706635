/** CUDA C++ in the editor: colours, indentation and comments. */

import { LanguageSupport, LRLanguage, language, StreamLanguage } from "@codemirror/language";
import { cpp } from "@codemirror/legacy-modes/mode/clike";
import { Compartment, type Extension, Prec } from "@codemirror/state";
import { ViewPlugin } from "@codemirror/view";
import type { CodeEditor } from "@jupyterlab/codeeditor";
import {
  EditorExtensionRegistry,
  type IEditorExtensionRegistry,
  type IEditorLanguageRegistry,
} from "@jupyterlab/codemirror";
import type { DocumentRegistry } from "@jupyterlab/docregistry";
import { type Input, type NestedParse, parseMixed, type SyntaxNodeRef } from "@lezer/common";

const MIME_TYPE = "text/x-cuda";
const QUALIFIER = /^__(global|device|host|shared|constant|managed|restrict|forceinline|launch_bounds)__$/;
const BUILT_IN = /^(threadIdx|blockIdx|blockDim|gridDim|warpSize|atomic[A-Z]\w*)$/;
const TYPE = /^(dim3|half2?|(u?(char|short|int|long|longlong)|float|double)[1-4])$/;
const KERNEL_TEXT = /\b__(global|device|constant)__\b|^\s*(#include\s*[<"]|struct \w+\s*\{)/m;
const CPP_CELL = /^(\s*#.*\n)*\s*%%(cuda|exercise)\b.*\s--cpp\b/;

/** CodeMirror's C++ tokeniser, with CUDA's words. A full C++ grammar would stumble over `__global__` and `<<<`. */
const cuda = StreamLanguage.define({
  ...cpp,
  name: "cuda",
  token(stream, state) {
    if (stream.sol() && stream.match(/^%%.*/)) return "meta";
    const style = cpp.token(stream, state);
    const word = stream.current();
    if (style === "comment" || style === "string") return style;
    if (QUALIFIER.test(word) || TYPE.test(word) || style === "type") return "keyword";
    return BUILT_IN.test(word) || style === "builtin" ? "propertyName" : style;
  },
});

/** The inside of a triple-quoted Python string that holds device code. */
function kernelString(node: SyntaxNodeRef, input: Input): NestedParse | null {
  if (node.name !== "String" && node.name !== "FormatString") return null;
  const text = input.read(node.from, node.to);
  const [opening, quotes] = /^\w*("""|''')/.exec(text) ?? [];
  if (!opening || !quotes || !KERNEL_TEXT.test(text)) return null;
  const from = node.from + opening.length;
  const to = text.endsWith(quotes) ? node.to - quotes.length : node.to;
  return { parser: cuda.parser, overlay: [{ from, to }] };
}

/** Puts `extension` into an editor for as long as the editor holds Python. */
function whilePython(model: CodeEditor.IModel, extension: Promise<Extension>): Extension {
  const slot = new Compartment();
  const follower = ViewPlugin.define((view) => {
    let open = true;
    const follow = async () => {
      const loaded = await extension;
      if (open) view.dispatch({ effects: slot.reconfigure(/python/.test(model.mimeType) ? loaded : []) });
    };
    model.mimeTypeChanged.connect(follow);
    void follow();
    return {
      destroy() {
        open = false;
        model.mimeTypeChanged.disconnect(follow);
      },
    };
  });
  return [slot.of([]), follower];
}

async function pythonWithCuda(languages: IEditorLanguageRegistry): Promise<Extension> {
  const python = (await languages.getLanguage("text/x-ipython"))?.support?.language;
  if (!(python instanceof LRLanguage)) return [];
  const mixed = python.configure({ wrap: parseMixed(kernelString) });
  return Prec.high(language.compute(["doc"], ({ doc }) => (CPP_CELL.test(doc.sliceString(0, 2000)) ? cuda : mixed)));
}

export function addCuda(
  documents: DocumentRegistry,
  languages: IEditorLanguageRegistry,
  extensions: IEditorExtensionRegistry,
): void {
  const name = "CUDA C++";
  languages.addLanguage({ name, mime: MIME_TYPE, extensions: ["cu", "cuh"], support: new LanguageSupport(cuda) });
  documents.addFileType({ name: "cuda", displayName: name, mimeTypes: [MIME_TYPE], extensions: [".cu", ".cuh"] });
  const mixed = pythonWithCuda(languages);
  extensions.addExtension({
    name: "cuda-clinic:kernels",
    factory: ({ model }) => EditorExtensionRegistry.createImmutableExtension(whilePython(model, mixed)),
  });
}
