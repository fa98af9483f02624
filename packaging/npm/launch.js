#!/usr/bin/env node
// @ts-check
// Starts the binary of this platform's package, passes signals on to it, and ends as it ends.
"use strict";

const { spawn } = require("node:child_process");
const { constants } = require("node:os");

/** @type {string} */
const platformPackage = `@pgrecast/${process.platform}-${process.arch}`;
/** @type {NodeJS.Signals[]} */
const passedOn = ["SIGINT", "SIGTERM", "SIGHUP"];

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  console.error(`error: ${message}`);
  process.exit(1);
}

/** @returns {string} */
function findBinary() {
  try {
    return require.resolve(`${platformPackage}/pgrecast`);
  } catch {
    return fail(
      `could not find the package ${platformPackage}, which holds the binary\n` +
        "hint: Install pgrecast with its optional dependencies. They exist for Linux and macOS, on x64 and arm64.",
    );
  }
}

const child = spawn(findBinary(), process.argv.slice(2), { stdio: "inherit" });
for (const signal of passedOn) {
  process.on(signal, () => child.kill(signal));
}
child.on("error", (error) => fail(`could not start the binary of ${platformPackage}: ${error.message}`));
child.on("exit", (status, signal) => process.exit(signal ? 128 + constants.signals[signal] : status));
