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

/** Makes `instanceof type` hold for the instances that another copy of this package has made of its class `name`. */
export function shareAcrossCopies(type: { prototype: object }, name: string): void {
  const brand = Symbol.for(`debounce-for.${name}`);
  Object.defineProperty(type.prototype, brand, { value: true });
  Object.defineProperty(type, Symbol.hasInstance, {
    value(this: object, value: unknown) {
      // A subclass inherits this method, and must not match every instance of its parent.
      return this === type ? brand in Object(value) : Function.prototype[Symbol.hasInstance].call(this, value);
    },
  });
}
