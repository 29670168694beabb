// Imported before the CDK is, so that a project without it is told what to install.
import { DebounceForError } from "../support/errors.js";

function isMissing(name: string): boolean {
  try {
    require.resolve(name);
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "MODULE_NOT_FOUND";
  }
}

// Both of the package's entries lead to the CommonJS build (see bin/build.mjs). Only the source has no `require`.
const missing = typeof require === "function" ? ["aws-cdk-lib", "constructs"].filter(isMissing) : [];
if (missing.length > 0) {
  const fix = `Run: npm install ${missing.join(" ")}`;
  throw new DebounceForError("MISSING_PACKAGE", `debounce-for/cdk needs packages that are not installed. ${fix}`);
}
