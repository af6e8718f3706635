// Builds the extension into the Python package, or into the folder that is named: `node build.js [FOLDER]`.

import { readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import webpack from "webpack";

const here = fileURLToPath(new URL(".", import.meta.url));
const folder = resolve(process.argv[2] ?? join(here, "../cuda_clinic/notebook/jupyter/labextensions/cuda-clinic"));
const { name, version, description, license, devDependencies } = JSON.parse(readFileSync(join(here, "package.json")));

// JupyterLab supplies these at run time, in whatever version it has. Only CodeMirror's C++ mode is bundled.
const BUNDLED = "@codemirror/legacy-modes";
const supplied = Object.keys(devDependencies).filter(
  (each) => /^@(jupyterlab|lumino|codemirror|lezer)\//.test(each) && each !== BUNDLED,
);

const configuration = {
  mode: "production",
  context: here,
  entry: {},
  output: { path: join(folder, "static"), publicPath: "auto", chunkFilename: "extension.js", clean: true },
  resolve: { extensions: [".ts", ".js"] },
  optimization: { splitChunks: false },
  module: {
    rules: [
      { test: /\.ts$/, loader: "ts-loader", options: { transpileOnly: true, compilerOptions: { noEmit: false } } },
      { test: /\.css$/, type: "asset/source" },
    ],
  },
  plugins: [
    new webpack.container.ModuleFederationPlugin({
      name,
      library: { type: "var", name: ["_JUPYTERLAB", name] },
      filename: "remoteEntry.js",
      exposes: { "./extension": "./src/index.ts" },
      shared: Object.fromEntries(
        supplied.map((each) => [each, { import: false, singleton: true, requiredVersion: false }]),
      ),
    }),
  ],
};

webpack(configuration, (error, stats) => {
  if (error || stats.hasErrors()) {
    console.error(error ?? stats.toString("errors-only"));
    process.exit(1);
  }
  const jupyterlab = { extension: true, _build: { load: "static/remoteEntry.js", extension: "./extension" } };
  const manifest = { name, version, description, license, jupyterlab };
  writeFileSync(join(folder, "package.json"), `${JSON.stringify(manifest, null, 2)}\n`);
  const notice = readFileSync(join(here, "node_modules", BUNDLED, "LICENSE"), "utf8");
  writeFileSync(join(folder, "third-party-licenses.txt"), `static/extension.js includes ${BUNDLED}:\n\n${notice}`);
});
