// Writes assets/dashboard/protocol.d.ts from schema.json. With --check, it fails if that file is stale.

import { readFileSync, writeFileSync } from "node:fs";
import { compile } from "json-schema-to-typescript";

const SCHEMA = new URL("schema.json", import.meta.url);
const TYPES = new URL("../../assets/dashboard/protocol.d.ts", import.meta.url);
const COMMAND = "node tests/dashboard/generate-types.js";

/** The generator drops properties that stand beside `allOf` or `oneOf`, so they become a member of an `allOf`. */
function intersect(_key, schema) {
  if (!schema?.properties || !(schema.allOf || schema.oneOf)) return schema;
  const { description, allOf = [], oneOf, ...own } = schema;
  return { description, allOf: [own, ...allOf, ...(oneOf ? [{ oneOf }] : [])] };
}

const types = await compile(JSON.parse(readFileSync(SCHEMA, "utf8"), intersect), "Routes", {
  additionalProperties: false,
  bannerComment: `// Generated from the Rust types by \`${COMMAND}\`. Do not edit.\n\nexport as namespace Api;`,
  style: { printWidth: 120, bracketSpacing: true, trailingComma: "all" },
});

if (!process.argv.includes("--check")) {
  writeFileSync(TYPES, types);
} else if (readFileSync(TYPES, "utf8") !== types) {
  console.error(`assets/dashboard/protocol.d.ts is stale. Run \`${COMMAND}\`.`);
  process.exitCode = 1;
}
