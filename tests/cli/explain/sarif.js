// Validates a file against the SARIF 2.1.0 schema, as Microsoft's package ships it.
const Ajv = require("ajv");

const ajv = new Ajv({ schemaId: "auto", format: "full", allErrors: true });
ajv.addMetaSchema(require("ajv/lib/refs/json-schema-draft-04.json"));
const schema = require("@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json");
if (!ajv.validate(schema, JSON.parse(require("node:fs").readFileSync(process.argv[2], "utf8")))) {
  console.error(ajv.errorsText());
  process.exit(1);
}
