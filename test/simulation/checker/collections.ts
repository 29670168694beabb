export const highest = (list, of) => list.reduce((max, item) => Math.max(max, of(item)), Number.NEGATIVE_INFINITY);
export const lowest = (list, of) => -highest(list, (item) => -of(item));
export const sum = (list, of) => list.reduce((total, item) => total + of(item), 0);

export function indexBy(list, nameOf) {
  const index = new Map();
  for (const item of list) {
    const name = nameOf(item);
    if (index.has(name)) index.get(name).push(item);
    else index.set(name, [item]);
  }
  return index;
}

/** Each two items that have the same name, the earlier first. */
export function* pairsBy(list, nameOf) {
  for (const named of indexBy(list, nameOf).values()) {
    for (const [index, later] of named.entries()) for (const earlier of named.slice(0, index)) yield [earlier, later];
  }
}
