"""The console's scripts, checked by `tsc` against types that are generated from `/openapi.json`."""

import json

from harness.node import CLIENTS, start_node


def run(program, *arguments):
    with start_node(CLIENTS, f"node_modules/.bin/{program}", *arguments) as process:
        return process.communicate()[0], process.returncode


def check(document, folder):
    source, types, project = folder / "openapi.json", folder / "api.d.ts", folder / "tsconfig.json"
    source.write_text(document)
    output, status = run(
        "openapi-typescript", source, "--root-types", "--root-types-no-schema-prefix", "--output", types
    )
    assert status == 0, output
    paths = {"holdpoint-api": [str(types)], "@ag-ui/core": [str(CLIENTS / "node_modules/@ag-ui/core")]}
    settings = {"extends": str(CLIENTS / "tsconfig.console.json"), "compilerOptions": {"paths": paths}}
    project.write_text(json.dumps(settings))
    return run("tsc", "--project", project)


def test_the_scripts_fit_the_document(holdpoint, tmp_path):
    errors, status = check(holdpoint.http.get("/openapi.json").text, tmp_path)

    assert status == 0, errors


def test_a_renamed_field_fails_the_check(holdpoint, tmp_path):
    names = "votes_needed", "decided_by", "remember", "feedback", "code", "turn", "resync"
    document = holdpoint.http.get("/openapi.json").text
    for name in names:
        document = document.replace(f'"{name}"', f'"{name}_renamed"')

    errors, _ = check(document, tmp_path)

    assert [name for name in names if f"'{name}'" not in errors.replace('"', "")] == []
