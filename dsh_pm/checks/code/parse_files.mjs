// Compiles files and runs none of them. Prints the place in the list of each file that V8 rejects.

import { readFileSync } from "node:fs";
import { SourceTextModule, compileFunction } from "node:vm";

function accepts(compile) {
  try {
    compile();
    return true;
  } catch (error) {
    return error.name !== "SyntaxError";
  }
}

function parses([path, isModule]) {
  const source = readFileSync(path, "utf8").replace(/^\uFEFF/, "");
  // Node tries a file that fails as CommonJS as a module too, unless its format is declared.
  return (!isModule && accepts(() => compileFunction(source))) || accepts(() => new SourceTextModule(source));
}

const files = JSON.parse(readFileSync(process.argv[2], "utf8"));
const rejected = files.flatMap((file, index) => (parses(file) ? [] : [index]));
console.log(JSON.stringify(rejected));
