import type { Figures, Result } from "./measure.js";
import { CURVE_SIZES, curveName, NETWORK_MS } from "./workloads.js";

export type Results = Partial<Record<string, Result>>;
export const OURS = ["one", "spread"] as const;
export type Ours = (typeof OURS)[number];

export interface Target {
  title: string;
  workload: string;
  figure: keyof Figures;
  /** Our figure over the baseline's is at most this, or at least `atLeast`. With neither, it is only shown. */
  atMost?: number;
  atLeast?: number;
}

const FAR = `${NETWORK_MS} ms of network`;

export const TARGETS: Target[] = [
  { title: "Messages, bursts of 100", workload: "bursts-100", figure: "messages", atMost: 1 / 25 },
  { title: "Dollars, bursts of 100", workload: "bursts-100", figure: "dollarsPerMillion", atMost: 0.65 },
  {
    title: "Dollars, `publishMany` of 100 events a key",
    workload: "import",
    figure: "dollarsPerMillion",
    atMost: 0.05,
  },
  { title: "Dollars, lone events", workload: "lone", figure: "dollarsPerMillion", atMost: 2.1 },
  {
    title: "Dollars, bursts of 100, a 4 KB webhook",
    workload: "webhook-100",
    figure: "dollarsPerMillion",
    atMost: 1.1,
  },
  { title: "Dollars, lone events, a 4 KB webhook", workload: "webhook-lone", figure: "dollarsPerMillion", atMost: 3.7 },
  { title: "Dollars, bursts of 100, 4 KB of random text", workload: "4kb-100", figure: "dollarsPerMillion" },
  { title: "Dollars, lone events, 4 KB of random text", workload: "4kb-lone", figure: "dollarsPerMillion" },
  { title: `Median publish latency within a burst, ${FAR}`, workload: "network-100", figure: "medianMs", atMost: 0.6 },
  { title: `Median publish latency, lone events, ${FAR}`, workload: "network-lone", figure: "medianMs", atMost: 1.1 },
  // On loopback, time says more about dynalite's processor than about either algorithm.
  { title: "Median publish latency within a burst, loopback", workload: "bursts-100", figure: "medianMs" },
  { title: "Median publish latency, lone events, loopback", workload: "lone", figure: "medianMs" },
  { title: "Events a second, bursts of 100, loopback", workload: "busy", figure: "eventsPerSecond" },
];

export const ratioOf = (result: Result, side: Ours, figure: keyof Figures = "dollarsPerMillion"): number =>
  result[side][figure] / result.baseline[figure];

export type Bounds = Pick<Target, "atMost" | "atLeast">;

export const isWithin = (value: number, { atMost = Number.POSITIVE_INFINITY, atLeast = 0 }: Bounds): boolean =>
  value <= atMost && value >= atLeast;

/** A target is met only if one container and a spread burst both meet it. */
export function isMet(target: Target, result: Result): boolean {
  return OURS.every((side) => isWithin(ratioOf(result, side, target.figure), target));
}

/** Our dollars over the baseline's, by burst size. It is undefined unless every size was measured. */
export function curveOf(results: Results, side: Ours, payloadBytes: number) {
  const measured = CURVE_SIZES.map((size) => results[curveName(size, payloadBytes)]);
  if (measured.includes(undefined)) return undefined;
  return CURVE_SIZES.map((size, index) => ({ size, ratio: ratioOf(measured[index], side) }));
}

export type Curve = NonNullable<ReturnType<typeof curveOf>>;

/** The size from which every burst is cheaper than the baseline's, if there is one. */
export const breakEvenOf = (curve: Curve): number | undefined =>
  curve[curve.findLastIndex(({ ratio }) => ratio >= 1) + 1]?.size;
