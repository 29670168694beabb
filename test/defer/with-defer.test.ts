import { AsyncLocalStorage } from "node:async_hooks";
import { setImmediate as nextTurn } from "node:timers/promises";
import { defer, withDefer } from "debounce-for/defer";
import { afterEach, beforeEach, expect, test, vi } from "vitest";

let ran;
let logs;
const note = (text) => () => ran.push(text);
const context = (remainingMs = 60_000) => ({ awsRequestId: "request-1", getRemainingTimeInMillis: () => remainingMs });
const fail = (message) => () => {
  throw new Error(message);
};

beforeEach(() => {
  [ran, logs] = [[], []];
  vi.spyOn(console, "error").mockImplementation((line) => logs.push(JSON.parse(line)));
});
afterEach(() => {
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
});

test("callbacks run after the handler, one at a time and in order, and may defer more", async () => {
  const handler = withDefer(async (a, b) => {
    defer(async () => {
      await nextTurn();
      defer(note("nested"));
      ran.push("first");
    });
    defer(note("second"));
    await nextTurn();
    ran.push("handler");
    return a + b;
  });
  expect(await handler(1, 2)).toBe(3);
  expect(ran).toEqual(["handler", "first", "second", "nested"]);
});

function deferThreeKinds() {
  defer(note("plain"));
  defer(note("option"), { always: true });
  defer(note("chained")).always();
}

test.each([
  [{ statusCode: 399 }, true],
  [{ status: "shipped" }, true],
  [{ statusCode: 200, status: 500 }, true],
  [null, true],
  [500, true],
  [{ statusCode: 400 }, false],
  [{ status: "503" }, false],
  [new Response(null, { status: 404 }), false],
])("the result %j counts as a success: %s", async (result, success) => {
  const handler = withDefer(() => {
    deferThreeKinds();
    return result;
  });
  expect(await handler()).toBe(result);
  expect(ran).toEqual([...(success ? ["plain"] : []), "option", "chained"]);
});

test("after a throw only `always` callbacks run, and the error comes through", async () => {
  const handler = withDefer(() => {
    deferThreeKinds();
    throw new Error("no");
  });
  await expect(handler()).rejects.toThrow("no");
  expect(ran).toEqual(["option", "chained"]);
});

test("the last callback of a name wins and takes the last place; forget cancels", async () => {
  await withDefer(() => {
    defer(note("old"), { name: "sync" });
    defer(() => defer.forget("by a callback"));
    defer(note("unnamed"));
    defer(note("new"), { name: "sync" });
    defer(note("forgotten"), { name: "mail" });
    defer(note("forgotten later"), { name: "by a callback" });
    defer.forget("mail");
    defer.forget("unknown");
  })();
  expect(ran).toEqual(["unnamed", "new"]);
});

test("a callback that throws is logged, and changes neither the rest nor the response", async () => {
  const handler = withDefer(() => {
    defer(fail("two\nlines"), { name: "track" });
    defer(() => Promise.reject(undefined));
    defer(note("after"));
    return "ok";
  });
  expect(await handler({}, context())).toBe("ok");
  expect(ran).toEqual(["after"]);
  expect(logs).toMatchObject([{ callback: "track", error: { message: "two\nlines" }, requestId: "request-1" }, {}]);
});

test("the deadline comes from Lambda's context", async () => {
  await withDefer(() => defer(note("late"), { name: "late" }))({}, context(200));
  expect(ran).toEqual([]);
  expect(logs).toMatchObject([{ callbacks: ["late"] }]);
});

const record = withDefer(async (id, statusCode) => {
  await nextTurn();
  defer(note(id), { name: "same" });
  await nextTurn();
  return { statusCode };
});

test("concurrent invocations keep their callbacks and names apart", async () => {
  await Promise.all([record("a", 200), record("b", 500), record("c", 200)]);
  expect(ran).toEqual(["a", "c"]);
});

test.each([
  [200, ["outer", "a", "c"]],
  [500, ["outer"]],
])("nested callbacks wait for the outer handler, and need both to succeed (%i)", async (statusCode, expected) => {
  await withDefer(async () => {
    await Promise.all([record("a", 200), record("b", 500), record("c", 200)]);
    ran.push("outer");
    return { statusCode };
  })();
  expect(ran).toEqual(expected);
});

test("a callback sees the async context in which it was deferred", async () => {
  const tenant = new AsyncLocalStorage();
  await withDefer(() => tenant.run("acme", () => defer(() => ran.push(tenant.getStore()))))();
  expect(ran).toEqual(["acme"]);
});

test("on Managed Instances the response does not wait", async () => {
  vi.stubEnv("AWS_LAMBDA_INITIALIZATION_TYPE", "lambda-managed-instances");
  await new Promise((done) => {
    void withDefer(() => defer(() => done(ran.push("callback"))))({}, context()).then(note("response"));
  });
  expect(ran).toEqual(["response", "callback"]);
});

test("outside a scope the error says what to wrap", () => {
  const expected = expect.objectContaining({ code: "NO_DEFER_SCOPE", message: expect.stringContaining("withDefer(") });
  expect(() => defer(note("x"))).toThrow(expected);
  expect(() => defer.forget("x")).toThrow(expected);
});

test.each([
  [() => defer(Promise.resolve()), /a promise, so its work has already started/],
  [() => defer(note("x"), "mail"), /defer\(\): The argument is "mail". Use an object/],
  [() => defer(note("x"), { allways: true }), /"allways" is not an option.*: name, always/],
  [() => defer(note("x"), { name: "" }), /not empty/],
  [() => defer(note("x"), { always: "no" }), /true or false/],
  [() => withDefer(undefined), /handler of withDefer\(\) is undefined/],
  [() => withDefer((_event, _context, _callback) => {})({}, context(), () => {}), /async handler/],
])("bad input is refused: %#", async (call, message) => {
  await expect(withDefer(call)()).rejects.toThrow(message);
});
