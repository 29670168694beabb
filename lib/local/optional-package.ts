import { DebounceForError } from "../support/errors.js";

/** The versions that work on every Node release that this package supports. */
const INSTALL_AS = { dynalite: "dynalite@4", fauxqs: "fauxqs@1", esbuild: "esbuild" };

/** Loads a tool for local runs. They are optional peers, so that no Lambda's install pays for them. */
export async function loadOptional<Module>(name: keyof typeof INSTALL_AS): Promise<Module> {
  try {
    return await import(name);
  } catch (cause) {
    const { code, message } = cause as NodeJS.ErrnoException;
    if (!code?.endsWith("MODULE_NOT_FOUND") || !message.includes(`'${name}'`)) throw cause;
    const fix = `Run: npm install --save-dev ${INSTALL_AS[name]}`;
    throw new DebounceForError("MISSING_PACKAGE", `The package ${name} is not installed. ${fix}`, { cause });
  }
}
