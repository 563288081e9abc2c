#!/usr/bin/env bats
# Every JSON field of every request, in both HTTP APIs, must be honoured or refused. See ../api/evidence.py.

load ../common
load ../images
load ../mock-internet/internet
load e2b

setup_file() {
	e2b_start
	TOKEN=$(space-token create --scope /members members)
	export TOKEN API=$E2B_API_URL PYTHONPATH=$BATS_TEST_DIRNAME/../api
}

teardown_file() {
	e2b_stop
	space-secret ls -q --scope /members | xargs -r space-secret rm --scope /members
}

teardown() {
	e2b_registry_stop
	remove_templates
}

# unproven DOCUMENTS: lists the request fields that no test here has covered, and fails if there are any.
# DOCUMENTS is the directory of the OpenAPI documents.
unproven() { /usr/bin/python3 -B "$PYTHONPATH/evidence.py" "$1" "$BATS_FILE_TMPDIR"/{space,e2b}.proven; }

@test "the JSON fields of SPACE's requests have their effects, and unknown fields are refused" {
	/usr/bin/python3 -B "$PYTHONPATH/space_fields.py" "$BATS_FILE_TMPDIR/space.proven"
}

@test "the JSON fields of E2B's requests have their effects or are refused, and each SDK route is served or answers 501" {
	e2b_registry
	py e2b_fields.py "$BATS_FILE_TMPDIR/e2b.proven"
}

@test "the two tests above cover every JSON field of every request schema, and a new field would be reported" {
	local documents=$BUILD/share/space/openapi
	unproven "$documents"
	cp -rL "$documents" "$BATS_TEST_TMPDIR/grown"
	cd "$BATS_TEST_TMPDIR/grown"
	jq '.components.schemas.E2bCreate.properties.network.properties.added = {}' "$documents/e2b-control.json" >e2b-control.json
	jq '.components.schemas.Destination.properties.added = {} |
		.paths["/secrets"].get.parameters += [{"$ref": "#/components/parameters/Since"}]' "$documents/incubating.json" >incubating.json
	run -1 unproven .
	same "$(cut -d ' ' -f 1 <<<"$output" | xargs)" 'Destination.added E2bCreate.network.added listSecrets?since'
}
