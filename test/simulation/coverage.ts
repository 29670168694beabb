// Adds up how many cases each rule has judged and excused over many schedules.

export class Coverage {
  #rules = new Map();

  /** `counts` are those that the checker returns for one schedule. */
  add(counts) {
    for (const [name, { judged, excused }] of Object.entries(counts)) {
      const total = this.#rules.get(name) ?? { judged: 0, excused: new Map() };
      this.#rules.set(name, total);
      total.judged += judged;
      for (const [reason, count] of Object.entries(excused)) {
        total.excused.set(reason, (total.excused.get(reason) ?? 0) + count);
      }
    }
  }

  /** The rules that have judged nothing, and so have proved nothing. */
  idleRules() {
    return [...this.#rules].filter(([, { judged }]) => judged === 0).map(([name]) => name);
  }

  table() {
    const row = (name, judged, excused, last) =>
      `${name.padEnd(12)}${String(judged).padStart(9)}${String(excused).padStart(9)}  ${last}`;
    const rows = [row("rule", "judged", "excused", "share excused, and why")];
    for (const [name, { judged, excused }] of this.#rules) {
      const reasons = [...excused].sort(([, a], [, b]) => b - a);
      const sum = reasons.reduce((total, [, count]) => total + count, 0);
      rows.push(row(name, judged, sum, judged + sum === 0 ? "-" : `${((100 * sum) / (judged + sum)).toFixed(1)}%`));
      for (const [reason, count] of reasons) rows.push(row("", "", count, `  ${reason}`));
    }
    return rows.join("\n");
  }
}
