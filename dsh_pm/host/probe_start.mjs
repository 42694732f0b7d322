// A row that says whether DSH survives its start, and which of the rows under test ran.

import { writeFileSync } from "node:fs";

export const inject = ["loader"];

const QUIET_MS = 150;

/** Write the answer once no more services appear. If DSH gives up first, write nothing. */
export function answerWhenStarted(ctx, read) {
  let isStopped = false;
  ctx.effect(() => () => (isStopped = true));
  const { loader, reflect } = ctx;
  // The loader waits for this row too, so the row itself must not wait for the loader.
  setTimeout(async () => {
    let count;
    do {
      count = Reflect.ownKeys(reflect.store).length;
      // A host that dies of a faulty row reports it by itself.
      await loader.await().catch(() => {});
      await new Promise((resolve) => setTimeout(resolve, QUIET_MS));
    } while (!isStopped && count !== Reflect.ownKeys(reflect.store).length);
    if (isStopped) return;
    writeFileSync("answer.json", JSON.stringify(read()));
    process.exit(0);
  });
}

export function apply(ctx) {
  answerWhenStarted(ctx, () => globalThis.dshpmRan ?? []);
}
