// A row that says whether DSH survives its start, and which of the rows under test ran.

import { writeFileSync } from "node:fs";

export const inject = ["loader"];

const QUIET_MS = 150;

function countServices(ctx) {
  try {
    return Reflect.ownKeys(ctx.reflect.store).length;
  } catch {
    // That costs the list of services, and not the abilities too.
    return 0;
  }
}

/** Write the answer once no more services appear. If DSH gives up first, write nothing. */
export function answerWhenStarted(ctx, read) {
  let isStopped = false;
  ctx.effect(() => () => (isStopped = true));
  const { loader } = ctx;
  // The loader waits for this row too, so the row itself must not wait for the loader.
  setTimeout(async () => {
    let count;
    do {
      count = countServices(ctx);
      // A host that dies of a faulty row reports it by itself.
      await loader.await().catch(() => {});
      await new Promise((resolve) => setTimeout(resolve, QUIET_MS));
    } while (!isStopped && count !== countServices(ctx));
    if (isStopped) return;
    writeFileSync("answer.json", JSON.stringify(await read()));
    process.exit(0);
  });
}

export function apply(ctx) {
  answerWhenStarted(ctx, () => globalThis.dshpmRan ?? []);
}
