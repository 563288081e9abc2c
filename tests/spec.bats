#!/usr/bin/env bats
# Tests of the features that a front end needs from the tools: --spec, annotations (the JSON field `notes`),
# the causes of errors, and states that change only on request.
# shellcheck disable=SC2016,SC2154 # `run` sets stderr

load common

ID=sbx_01900000-0000-7000-8000-00000000abcd
POLICY='{"egress": {"default_action": "deny", "allow": [{"domain": "example.com"}]}}'

setup_file() {
	space-create --spec - --name box -l job=option -e B=option --allow extra.test --ttl 2h >"$BATS_FILE_TMPDIR/id" <<-END
		{"id": "$ID", "template": "seed", "name": "other", "cpus": 1, "memory_bytes": 536870912,
		 "labels": {"job": "spec", "team": "a"}, "env": {"A b": "x=\\ny", "B": "spec"}, "policy": $POLICY,
		 "notes": {"kept": {"list": [1, -2.5e3, null]}, "gone": 1, "never": null},
		 "idle_ms": 0, "idle_action": "stop", "ttl_ms": 1, "ttl_action": "stop", "cpu_percent": 250,
		 "checkpoint_ms": 86400000, "stages": [{"after_ms": 86400000, "action": "pause"}]}
	END
}

teardown_file() {
	remove_all
	space-template set --reset seed
}

shown() { space-inspect "$1" | jq -c "$2"; }
change() { space-set --spec - "${@:2}" box <<<"$1"; }
allowed() { space-net show box | jq -c '[.egress.allow[].domain]'; }

@test "space-create builds a sandbox from --spec, and command-line options override the spec" {
	same "$(<"$BATS_FILE_TMPDIR/id")" $ID
	same "$(shown $ID '[.name, .labels, .idle_ms, .idle_action, .ttl_action, .cpu_percent, .checkpoints_kept]')" \
		'["box",{"team":"a","job":"option"},0,"stop","stop",250,3]'
	same "$(shown box .stages)" '[{"after_ms":86400000,"action":"pause","despite_commands":false}]'
	same "$(space-exec -n box printenv 'A b' B)" $'x=\ny\noption'
	same "$(allowed)" '["example.com","extra.test"]'
	same "$(space-ls --json | jq -c '[.notes, .has_policy]')" '[{"kept":{"list":[1,-2500,null]},"gone":1},true]'
}

@test "creating a sandbox with an ID that is taken is a conflict, even between two concurrent creates" {
	local spec=$BATS_TEST_TMPDIR/spec first=0 second=0
	refuses 4 'the ID is taken' space-create --spec - <<<"{\"id\": \"$ID\"}"
	echo "{\"id\": \"${ID%d}e\"}" >"$spec"
	space-create --spec "$spec" &
	space-create --spec "$spec" || first=$?
	wait $! || second=$?
	same $((first + second)) 4
	space-exec -n "${ID%d}e" true
	space-rm "${ID%d}e"
	same "$(space-run --spec "$spec" -- hostname)" sbx-00000000abce
}

@test "a bad spec is refused, and changes nothing" {
	local before cause spec
	before=$(space-ls --json)
	while IFS='|' read -r cause spec; do
		refuses 2 "$cause" space-create --spec - <<<"$spec"
	done <<-'END'
		--spec: |
		expected an object|[]
		unknown field 'memory'$|{"memory": 1}
		unknown field 'unlabel' for this tool|{"unlabel": []}
		id: invalid sandbox ID '../x'|{"id": "../x"}
		name: the value is empty|{"name": ""}
		is not a sandbox name|{"name": "a b"}
		cpus: expected a number|{"cpus": "1"}
		cpus: '1.5' is not|{"cpus": 1.5}
		memory_bytes: '512' is not|{"memory_bytes": 512}
		the disk size must be from|{"disk_bytes": 1}
		idle_ms: '-1' is not|{"idle_ms": -1}
		ttl_action: 'nap' is not|{"ttl_action": "nap"}
		cpu_percent: '4' is not|{"cpu_percent": 4}
		checkpoint_ms: '999' is not|{"checkpoint_ms": 999}
		checkpoints_kept can be 0 only if checkpoint_ms is 0|{"checkpoint_ms": 1000, "checkpoints_kept": 0}
		labels: 'a=b=c' is not|{"labels": {"a=b": "c"}}
		labels: expected only strings|{"labels": {"a": 1}}
		env: 'A=B' is not|{"env": {"A=B": ""}}
		secrets: expected only strings|{"secrets": [null]}
		notes: expected an object|{"notes": []}
		policy: expected an object|{"policy": null}
		policy: egress: missing|{"policy": {}}
		stages: action: missing|{"stages": [{"after_ms": 1}]}
		stages: after_ms: '0' is not|{"stages": [{"after_ms": 0, "action": "stop"}]}
		stages: more than 12|{"stages": [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13]}
	END
	refuses 2 'No such file' space-create --spec /nonexistent
	refuses 2 "unknown field 'cpus' for this tool" space-fork --spec - box <<<'{"cpus": 1}'
	refuses 2 "unknown field 'env' for this tool" change '{"env": {}}'
	refuses 2 'cannot read both the spec and the list of sandboxes' change '{}' -
	refuses 125 'cannot be -' space-run --spec - -- true
	refuses 3 MISSING change '{"policy": null, "secrets": ["MISSING"]}'
	refuses 2 'larger than the limit of 256K' change "$(jq -n '{policy: null, notes: {big: ("x" * 262144)}}')"
	same "$(space-ls --json)" "$before"
}

@test "space-set changes annotations individually, and a fork inherits the annotations" {
	local before child
	before=$(field box updated_at)
	change '{"notes": {"gone": null, "new": "private"}, "unlabel": ["team"], "labels": {"a": "1", "b": "2"}}' --remove-label b
	same "$(shown box '[(.notes | keys), .labels]')" '[["kept","new"],{"job":"option","a":"1"}]'
	[[ $(field box updated_at) > $before ]]
	same "$(space-audit --json | grep -c private)" 0
	child=$(space-fork --spec - box <<<'{"notes": {"kept": 2}, "env": {"B": "child"}, "stages": []}')
	same "$(shown "$child" '[.notes, .stages]')" '[{"new":"private","kept":2},[]]'
	same "$(space-exec -n "$child" printenv B)" child
	space-rm "$child"
	# If these annotations were stored with indentation, the sandbox's record would be too long to load.
	change "$(jq -cn '{notes: {deep: (reduce range(25) as $_ ([range(120000) | 0]; [.]))}}')"
	same "$(space-inspect --json box | jq '.notes.deep | flatten | length')" 120000
	change '{"notes": {"deep": null}}'
}

@test "space-set --spec replaces the policy, and a null policy reverts to the template's policy or to no policy" {
	change "{\"policy\": $POLICY}"
	same "$(allowed)" '["example.com"]'
	space-template set --allow usual.test seed
	change '{"policy": null}'
	same "$(allowed) $(field box has_policy)" '["usual.test"] true'
	space-template set --reset seed
	change '{"policy": null}'
	same "$(allowed) $(field box has_policy)" '[] false'
}

@test "with SPACE_WAKE=no a tool does not wake a sandbox, and its error has the cause ENOTCONN" {
	local step before
	for step in pause:paused suspend:suspended 'stop --now:stopped'; do
		before=$(field box updated_at)
		# shellcheck disable=SC2086 # a verb and its option
		space ${step%:*} box
		[[ $(field box updated_at) > $before ]]
		SPACE_WAKE=no run -125 --separate-stderr space-exec --json -n box true
		same "$(jq -r '.code + " " + .cause' <<<"$stderr")" 'conflict ENOTCONN'
		SPACE_WAKE=no run -4 space-fs box ls /
		in_state box "${step#*:}"
		[[ $step != suspend:* ]] || space-checkpoint box warm
	done
	run -3 --separate-stderr space-inspect --json nobody
	same "$(jq -c keys <<<"$stderr")" '["code","message","tool"]'
}

@test "space-rollback --no-wake leaves a sandbox stopped or suspended, and space-wake --warm never boots a sandbox" {
	space-checkpoint box bare
	space-rollback --no-wake box@bare
	refuses 4 'would have to boot' space-wake --warm box
	refuses 2 'only one of --cold, --warm and --rescue' space-wake --warm --cold box
	in_state box stopped
	space-rollback --no-wake box@warm
	in_state box suspended
	space-wake --warm box
	in_state box running
}

@test "checkpoints and base snapshots are listed with the sizes that space-df reports" {
	local sizes
	sizes=$(space-df --json | jq -s 'map({(.name): .size_bytes}) | add')
	same "$(space-checkpoint --list --json box | jq -sc --argjson df "$sizes" 'map(.size_bytes > 0 and .size_bytes == $df[.reference])')" '[true,true,true]'
	# An earlier file of tests can have left a base snapshot of the same size for other VM assets.
	same "$(space-template ls --json | jq -c --argjson df "$sizes" --argjson box "$(space-inspect box)" 'select(.name == "seed").bases[] |
		select([.cpus, .memory_bytes, .disk_bytes] == [1, 536870912, $box.disk_bytes]) | .size_bytes > 0 and .size_bytes == $df[.name]' | uniq)" true
}

@test "space-stats counts threads, connections and denied connections" {
	local vmm
	figures() { [[ $(space-stats -o connections,connections_total,denied box | xargs) == "$1" ]]; }
	figures '0 0 0'
	vmm=$(field box vmm_pid)
	threads_agree() { [[ $(space-stats -o pids box) == "$(awk '/^Threads:/ { print $2 }' "/proc/$vmm/status")" ]]; }
	eventually threads_agree
	space-stats --json box | jq -e '.cpu_percent == 250 and .pids_limit > .pids'
	# These connections stay open until the guest sends a request, because the gateway needs the request's
	# host name to decide.
	space-net allow box example.com
	space-exec -d box bash -c 'exec 3<>/dev/tcp/192.0.2.1/80 4<>/dev/tcp/192.0.2.1/80; until test -e /go; do sleep 0.1; done
		for fd in 3 4; do printf "GET / HTTP/1.0\r\nHost: a.test\r\n\r\n" >&$fd; cat <&$fd; done'
	eventually figures '2 2 0'
	guest box 'touch /go'
	eventually figures '0 2 2'
	space-suspend box
	same "$(space-stats -o pids,pids_limit,connections,denied box | xargs)" '0 0 0 2'
}

@test "space-stop --now does not signal the guest's programs, keeps the disk, and does not count as a lost VM" {
	guest box 'echo kept >/file; sync'
	space-exec -d box bash -c 'trap "echo told >/file; sync" TERM; touch /ready; sleep 1000 & wait'
	eventually guest box 'test -e /ready'
	space-stop --now box
	same "$(shown box '[.state, .reason]')" '["stopped","on request"]'
	run --separate-stderr guest box 'cat /file'
	same "$output|$stderr" 'kept|'
}

# Prints one row for each JSON field of a spec, as KEY|USES|VALUE|FILTER|RESULT. USES lists the tools that
# accept the field. The jq FILTER must print RESULT from the merged output of space-inspect and space-net
# show. The sandbox's template is `spec`, whose policy allows *.test.
spec_fields() {
	cat <<-'END'
		id|create|"sbx_01900000-0000-7000-8000-0000000000aa"|.id|sbx_01900000-0000-7000-8000-0000000000aa
		template|create|"spec"|.template|spec:latest
		name|create|"walked"|.name|walked
		user|create|"user"|.whoami|user
		cpus|create set|2|.cpus|2
		memory_bytes|create set|268435456|.memory_bytes|268435456
		disk_bytes|create set|10737418240|.disk_bytes|10737418240
		volumes|create set|[{"volume": "for-USE", "path": "/USE", "mode": "cow"}]|.volumes[-1].path|/USE
		remove_volumes|set|["for-create"]|.volumes | length|1
		policy|create set|{"egress": {"default_action": "allow", "deny": [{"domain": "USE.test"}]}}|.egress.deny[0].domain|USE.test
		clip|create set|true|.egress.default_action|deny
		within_template|create set|true|.egress.allow[0].wildcard_domain|*.test
		env|create fork|{"FROM_USE": "1"}|.env | index("FROM_USE") != null|true
		labels|create fork set|{"USE": "1", "old": "1"}|.labels.USE|1
		secrets|create fork set|["KEY_USE"]|.secrets[-1]|KEY_USE
		notes|create fork set|{"a": "USE"}|.notes.a|USE
		idle_ms|create fork set|N000000|.idle_ms|N000000
		idle_action|create fork set|"ACTION"|.idle_action|ACTION
		stages|create fork set|[{"after_ms": N000000, "action": "pause"}]|.stages[0].after_ms|N000000
		ttl_ms|create fork set|N000000000|((.expires_at[:19] + "Z" | fromdate) - now) / 1e6 | round|N
		ttl_action|create fork set|"ACTION"|.ttl_action|ACTION
		checkpoint_ms|create fork set|N000000|.checkpoint_ms|N000000
		checkpoints_kept|create fork set|N0|.checkpoints_kept|N0
		cpu_percent|create fork set|N00|.cpu_percent|N00
		disk_bytes_per_second|create fork set|N00000000|.disk_bytes_per_second|N00000000
		disk_operations_per_second|create fork set|N0000|.disk_operations_per_second|N0000
		network_bytes_per_second|create fork set|N000000|.network_bytes_per_second|N000000
		unlabel|set|["fork"]|.labels.fork|null
		unsecrets|set|["KEY_fork"]|.secrets | index("KEY_fork")|null
	END
}

# walk_spec USE N ACTION SANDBOX COMMAND...: gives the command every JSON field that applies to USE, and
# checks the effect of each field on the sandbox. The command must refuse every other field. USE, N and ACTION
# replace those words in the rows of spec_fields.
walk_spec() {
	local use=$1 fields key uses value rest spec='' seen
	fields=$(spec_fields | sed -E "s/USE/$1/g; s/\\bN(0*)\\b/$2\\1/g; s/ACTION/$3/g")
	while IFS='|' read -r key uses value rest; do
		if [[ $uses == *$use* ]]; then
			spec+="${spec:+,} \"$key\": $value"
		else
			refuses 2 "unknown field '$key' for this tool" "${@:5}" <<<"{\"$key\": $value}"
		fi
	done <<<"$fields"
	"${@:5}" <<<"{$spec}"
	seen=$({ space-inspect "$4" && space-net show "$4"; } | jq -s --arg whoami "$(space-exec -n "$4" whoami)" 'add + {$whoami}')
	while IFS='|' read -r key uses value rest; do
		[[ $uses != *$use* ]] || same "$use $key: $(jq -r "${rest%|*}" <<<"$seen")" "$use $key: ${rest##*|}"
	done <<<"$fields"
}

@test "every JSON field of a spec takes effect in each tool that accepts the field, and is refused by the other tools" {
	local use
	same "$(spec_fields | cut -d '|' -f 1 | sort)" \
		"$(spec-keys | sort -u)"
	space-template tag seed spec
	space-template set spec --allow '*.test'
	for use in create fork set; do echo value | space-secret set "KEY_$use" --host a.test; done
	for use in create set; do space-volume create "for-$use" --size 16M; done
	walk_spec create 3 pause walked space-create --spec -
	walk_spec fork 4 stop child space-fork --spec - --name child walked
	refuses 2 SPACE_FORK_INDEX space-fork -e SPACE_FORK_INDEX=7 walked
	walk_spec set 5 suspend child space-set --spec - child
	space-rm walked child
	space-volume rm for-{create,set}
	space-template rm spec
	space-secret rm KEY_{create,fork,set}
}
