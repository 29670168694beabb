/**
 * Returns the one value of that name in this process. A module variable would not do: the ESM and the CommonJS
 * build, or two bundled copies, can be loaded side by side.
 */
export function sharedState<T>(name: string, create: () => T): T {
  const holder = globalThis as Record<symbol, T | undefined>;
  const key = Symbol.for(`debounce-for.${name}`);
  holder[key] ??= create();
  return holder[key];
}
