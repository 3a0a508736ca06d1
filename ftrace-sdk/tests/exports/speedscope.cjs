// Prints each function's own time in a profile, as speedscope's importer reads it.
//
// The package is one script for browsers. This runs it up to where it would draw its page.
const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");

const release = path.join(path.dirname(require.resolve("speedscope/package.json")), "dist/release");
const script = fs.readdirSync(release).find((name) => /^speedscope-\w+\.js$/.test(name));
const source = fs.readFileSync(path.join(release, script), "utf8");
const [, importer] = source.match(/async function (\w+)\(\w,\w\)\{return\(await \w+\)\.importProfileGroupFromText/);
const beforePage = source.slice(0, source.lastIndexOf("console.log(`speedscope v"));

// Stands in for every part of a browser that the script touches while it loads.
const anything = new Proxy(function () {}, {
  get: (_, key) => (key === Symbol.toPrimitive ? () => "" : key === "then" ? undefined : anything),
  apply: () => anything,
  construct: () => anything,
});
const browser = {
  self: anything, window: anything, document: anything, navigator: anything, localStorage: anything, matchMedia: anything,
  TextDecoder, TextEncoder, setTimeout, clearTimeout, atob,
  console: { ...console, log() {} },
};
vm.runInNewContext(`${beforePage};globalThis.importText=${importer}})()`, browser);

const file = process.argv[2];
browser.importText(path.basename(file), fs.readFileSync(file, "utf8")).then((group) => {
  const own = {};
  for (const profile of group.profiles) {
    profile.forEachFrame((frame) => {
      // The importer puts a slice's arguments after its name.
      const [name] = frame.name.split(" ");
      own[name] = (own[name] ?? 0) + frame.getSelfWeight();
    });
  }
  console.log(JSON.stringify(own));
});
