// A row that says which build of DSH runs it, and from which files.

import { realpathSync, writeFileSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { SCOPE, codeFileOf, inventory, listPackages } from "./probe_packages.mjs";

export function apply(ctx) {
  const packages = listPackages(ctx);
  const own = packages.filter(({ name }) => name === `${SCOPE}dsh` || name === `${SCOPE}dsh-app-boot`);
  // An installer that replaces any package also changes the folder that holds it.
  const installed = own.flatMap((found) => {
    const folder = realpathSync(found.folder);
    return [join(folder, "package.json"), join(folder, ".."), join(folder, "../.."), codeFileOf(found)];
  });
  const files = [process.argv0, process.execPath, process.argv[1], ...installed];
  // Of a file inside the Desktop app's archive, other programs see only the archive.
  const visible = files.filter((file) => file && isAbsolute(file)).map((file) => file.replace(/(\.asar)[\\/].*/, "$1"));
  const answer = { inventory: inventory(packages), files: visible };
  writeFileSync("answer.json", JSON.stringify(answer));
  process.exit(0);
}
