#!/usr/bin/env bats
# Tests of which scope a template belongs to, for every way of creating a template.
# shellcheck disable=SC2016,SC2154

load common

as() { SPACE_SCOPE=$1 "${@:2}"; }
scope_of() { space-template ls -o reference,scope,private | sed -n "s/^$1:${2:-latest}\t//p" | xargs; }

# seen_by TEMPLATE: prints which of four fixed scopes can see the template.
seen_by() {
	local scope
	for scope in / /red /red/team /blue; do
		! as "$scope" space-template ls -o name | grep -qx "$1" || echo "$scope"
	done | xargs
}

setup_file() {
	space-template import small "$BUILD/test/small/seed.tar" >/dev/null
	space-create --scope /red --name worker --memory 192M --disk 256M --allow a.test small >/dev/null
	space-exec -n worker sh -c 'echo of red >/note'
	space-template commit worker red >/dev/null
	space-stop worker
}
teardown_file() {
	remove_all
	space-template rm red small
}

setup() { cd "$BATS_TEST_TMPDIR" || return; }
teardown() {
	space-template ls -q | grep -vxe seed:latest -e red:latest -e small:latest | xargs -r space-template rm
}

@test "a committed template is visible only to callers that can see its sandbox, until the template is shared" {
	local digest
	digest=$(space-template ls -o name,digest | sed -n 's/^red\t//p')
	refuses 125 'red: no such template' as /blue space-run -n red -- cat /note
	refuses 3 'no such template' as /blue space-create "red@$digest"
	refuses 3 'no such template' as /blue space-create "seed@$digest"
	refuses 3 'no such template' as /blue space-template tag red mine
	same "$(seen_by red)" '/ /red'
	same "$(space-template ls | grep ^red | cut -f 1,2,5-)" $'red\tlatest\t'"$digest"$'\t/red\ttrue'

	space-template commit worker t
	space-template set t --reset --cpus 2
	same "$(seen_by t)" '/ /red'
	as /red space-template set t --scope /red
	same "$(seen_by t)" '/ /red /red/team'
	refuses 5 'outside' as /red space-template set t --scope /
	space-template set t --scope /
	same "$(seen_by t)" '/ /red /red/team /blue'
	space-template set t --private
	same "$(seen_by t)" /
	space-template commit --scope / worker open
	same "$(seen_by open)" '/ /red /red/team /blue'
}

@test "a template that is tagged, built or exported from a scope's template stays in that scope" {
	space-template tag red tagged
	space-template build -q -f - built . <<<$'FROM red\nENV A=b'
	space-export --no-bases --template red | space-import --name imported
	same "$(scope_of tagged), $(scope_of built), $(scope_of imported)" '/red true, /red true, /red true'

	mkdir root && touch root/file
	as /red space-template import own root
	space-template import common root
	space-template import --private hidden root
	same "$(seen_by own), $(seen_by common), $(seen_by hidden)" '/ /red /red/team, / /red /red/team /blue, /'
}

@test "a scope's data goes into a template of another scope only if the caller asks for that explicitly" {
	local cure='belongs to scope /, and would expose the data of /red .* --scope /$' before
	space-template tag seed common
	as /blue space-template tag seed blue
	before=$(space-template ls)
	refuses 4 "$cure" space-template commit worker common:v2
	refuses 4 "$cure" space-template tag red common
	run -4 space-template build -q -f - common . <<<'FROM red'
	like "$output" "$cure"
	space-export --no-bases --template red >stream
	refuses 4 "$cure" space-import --name common <stream
	refuses 4 'belongs to scope /blue, and would expose' space-template commit worker blue
	refuses 4 'belongs to scope /blue, not /red' space-template commit --scope /red worker blue
	refuses 4 'exists and is not private' space-template tag --private seed common:v2
	refuses 5 'another scope has a template of that name' as /red space-template commit worker blue
	same "$(space-template ls)" "$before"

	space-template commit --private worker common:hidden
	same "$(scope_of common hidden)" '/red true'
	refuses 3 'no such template' as /blue space-create common:hidden
	space-template tag --scope / red common:v2
	space-import --scope / --name common:v3 <stream
	same "$(scope_of common v2), $(scope_of common v3)" '/ false, / false'
}

@test "a build does not use the cached steps of another scope's build" {
	printf '%s\n' 'FROM scratch' 'COPY Dockerfile /' >Dockerfile
	as /red space-template build -q ours .
	like "$(as /red space-template build ours . 2>&1)" cached
	run -0 as /blue space-template build theirs .
	[[ $output != *cached* ]]
}

@test "a template whose record of its scope is damaged is hidden from confined callers, even after --reset" {
	space-template tag red t
	echo '{' >"$SPACE_ROOT/templates/t/.defaults.json"
	space-template set t --reset
	same "$(seen_by t)" /
}

@test "--keep-policy gives a template release the policy of its sandbox, unless the template has its own policy" {
	allowed() { space-net show "$1" | jq -r '.egress.allow[].domain'; }
	space-template commit --keep-policy worker t:kept
	space-export --no-bases --template t:kept | space-import --name moved:kept
	same "$(space-template show --json moved)" '{"scope":"/red","private":true}'
	space-template set moved --memory 192M
	same "$(allowed "$(space-create moved:kept)")" a.test
	space-template set moved --allow b.test
	same "$(allowed "$(space-create moved:kept)")" b.test
}
