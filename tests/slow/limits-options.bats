#!/usr/bin/env bats
# Tests the limits of options, specs, names and settings.
# shellcheck disable=SC2016,SC2154

load ../common
load limits

setup_file() {
	cap_start
	space-scope set /full --max-sandboxes 0
}

teardown_file() {
	space-scope ls -q | xargs -rn 1 space-scope rm
	space-token ls -q | xargs -r space-token rm
	space-template ls -q | grep -vx seed:latest | xargs -r space-template rm
	cap_stop
}

setup() { cap_watch && start s; }
teardown() {
	local held=0
	no_oom_kills || held=1
	remove_all && return "$held"
}

# admitted [OPTION...]: succeeds if space-create accepts the options, and then fails only because the scope's
# quota is zero or the host has too little memory.
admitted() { fails_later_with 75 'quota|more than this host' space-create --scope /full "$@"; }
amend() { json "$1" | space-set --spec - s; }
# variables BYTES: prints three environment variables whose total size is BYTES.
variables() { printf 'A=%s\nB=%s\nC=%s\n' "$(chars 99998)" "$(chars 99998)" "$(chars $(($1 - 200002)))"; }

@test "the tests' memory limit is enforced, and applies to the tools and the supervisor" {
	hog() { capped /usr/bin/python3 -c "b'x' * ($1 << 20)"; }
	hog 100
	no_oom_kills
	run -137 hog 140
	run -1 no_oom_kills
	cap_watch
	space-exec -n s sh -c 'mkfifo /tmp/f; echo up; cat /tmp/f' >out 3>&- &
	eventually test -s out
	grep -x $! "$CAP/cgroup.procs"
	grep -x "$(field s supervisor_pid)" "$CAP/cgroup.procs"
	guest s 'echo >/tmp/f'
	wait $!
}

@test "a sandbox's vCPUs, memory, disk and CPU quota must be in their documented ranges" {
	limits <<-'END'
		1 32        | 0 33                 | 2 | 1 to 32      | admitted --cpus $v
		1 32        | 0 33                 | 2 | 1 to 32      | json '{cpus: $n}' | admitted --spec -
		192M 256G   | 190M 262145M         | 2 | 192M to 256G | admitted --memory $v
		192M 256G   | 190M 256G+1          | 2 | memory_bytes | json '{memory_bytes: $n}' | admitted --spec -
		512G        | 524289M              | 2 | 512G         | admitted --disk $v
		512G        | +                    | 2 | disk_bytes   | json '{disk_bytes: $n}' | admitted --spec -
		0           | 1024                 | 2 | disk         | admitted --disk $(($(space-template ls -o disk_bytes) / 1024 - n))K
		32          | +                    | 2 | 1 to 32      | space-template set seed --cpus $n && space-template set seed --reset
		192M 256G   | 190M 262145M         | 2 | 192M to 256G | space-template set seed --memory $v && space-template set seed --reset
		512G        | 524289M              | 2 | 512G         | space-template set seed --disk $v && space-template set seed --reset
		            | 33                   | 125 | 1 to 32    | space-run --cpus $n -- true
		0.05 32     | 0.04 32.01           | 2 | 0.05 to 32   | space-set --cpu-quota $v s
		5 3200 0    | 4 3201               | 2 | cpu_percent  | amend '{cpu_percent: $n}'
	END
}

@test "names, scopes, tags and actors have a maximum length, and digest prefixes and ID suffixes a minimum length" {
	limits <<-'END'
		63  | 64 100000  | 2 | 63   | made --name "$(chars $n)"
		63  | +          | 2 | 63   | space-checkpoint s "$(chars $n)"
		63  | +          | 2 | 63   | space-token create "$(chars $n)"
		61  | +          | 2 | 63   | space-fork -c 2 --name "$(chars $n)" s
		128 | 129 100000 | 2 | 128  | made --scope "/$(chars $n-1)" --name "$(chars 63)"
		255 | +          | 2 | 255  | space-template tag seed "$(chars $n)"
		128 | +          | 2 | 128  | space-template tag seed "$(chars 255):$(chars $n)"
		12  | 11         | 2 | 12   | made "seed@$(space-template ls -o digest | head -n 1 | cut -c -$((7 + n)))"
		8   | 7          | 3 | .    | id=$(field s id); space-inspect "${id: -n}"
		127 | +          | 2 | 127  | SPACE_ACTOR=$(chars $n) space-set -l a=b s
	END
	space-audit -o actor | grep -x "$(chars 127)"
}

@test "labels and environment variables are limited in number and size" {
	# The template's LANG=C.UTF-8 also counts towards the limits on environment variables.
	limits <<-'END'
		128    | + | 2 | 128                     | space-set -l "$(chars $n)=v" s
		1024   | + | 2 | 1024                    | space-set -l "$(chars 128)=$(chars $n)" s
		63     | + | 2 | labels; the limit is 64 | space-set $(each $n '-l k%d=v ') s
		64     | + | 2 | labels; the limit is 64 | made $(each $n '-l k%d=v ')
		64     | + | 2 | 64                      | json '{labels: (many({"k\(.)": text(1024)}) | add)}' | made --spec -
		128    | + | 2 | variable name           | made -e "$(chars $n)=v"
		1023   | + | 2 | 1024                    | made $(each $n '-e K%d=v ')
		1023   | + | 2 | 1024                    | json '{env: (many({"K\(.)": ""}) | add)}' | made --spec -
		128K-1 | + | 2 | 128K                    | made --env-file <(padded $n K= x)
		128K-1 | + | 2 | 128K                    | json '{env: {K: text($n - 2)}}' | made --spec -
		256K-12 | + | 2 | 256K                    | made --env-file <(variables $n)
		       | 400000 | 2 | 1024                    | made --env-file <(each $n 'K%d=\n')
	END
	same "$(field s 'labels | length')" 64
}

@test "annotations, idle stages, automatic checkpoints and durations must be within their documented limits" {
	limits <<-'END'
		256K           | +                | 2 | 256K          | amend '{notes: {a: text($n - 8)}}' && amend '{notes: {a: null}}'
		1024           | +                | 2 | 1024          | amend '{notes: (many({"n\(.)": 1}) | add)}'
		               | 1                | 2 | 1024          | amend '{notes: {more: 1}}'
		12             | +                | 2 | 12            | space-set --stages "$(each $n '%dd:pause,' | sed 's/,$//')" s
		12             | +                | 2 | 12            | amend '{stages: many({after_ms: 9000000, action: "pause"})}'
		1 1000         | 0 1001           | 2 | 1000          | space-set --checkpoints 1h:$n s
		1000           | +                | 2 | 1000          | amend '{checkpoints_kept: $n}'
		1s 1h          | 999ms            | 2 | at least 1s   | space-set --checkpoints $v s
		1000 0         | 999              | 2 | checkpoint_ms | amend '{checkpoint_ms: $n}'
		315360000000   | +                | 2 | _ms           | amend '{idle_ms: $n}'
		315360000000   | +                | 2 | _ms           | amend '{ttl_ms: $n}'
		315360000000   | +                | 2 | _ms           | amend '{checkpoint_ms: $n}'
		315360000000 1 | 0 315360000001   | 2 | after_ms      | amend '{stages: [{after_ms: $n, action: "pause"}]}'
		1ms 3650d      | 0ms 0.4ms 315360000001ms 99999999999999999999d | 2 | 3650d         | space-token create --expires $v t$v
	END
	same "$(field s 'notes | length')" 1024
}

@test "a spec, an environment file and space.conf are limited to 4M, and a list of sandboxes on stdin to 16M" {
	limits <<-'END'
		4M  | + | 2 | 4M  | padded $n '{}' | space-set --spec - s
		4M  | + | 2 | 4M  | made --env-file <(padded $n '#')
		4M  | + | 2 | 4M  | with_settings '#' eval 'chars $((n - $(size_of etc/space.conf))) " " >>etc/space.conf; made'
		16M | + | 2 | 16M | padded $n '#' | space-rm -
		    | 1 | 2 | 4M  | flood | space-create --spec -
		    | 1 | 2 | 4M  | flood K=v | space-create --env-file /dev/stdin
		    | 1 | 2 | 4M  | mkdir endless; truncate -s 1G endless/space.conf; SPACE_ETC=$PWD/endless space-create
		    | 1 | 2 | 16M | flood s | space-rm -
		    | 1 | 2 | 16M | flood | space-pause -
	END
}

@test "a size option accepts at most 1024T" {
	limits <<<'1024T | 1048577G 99999999999999999999T | 2 | size | space-scope set /sized --max-memory $v'
}

@test "an environment file, space.conf and a list of sandboxes on stdin are limited to a million lines" {
	limits <<-'END'
		1000000 | 1000001 4M  | 2 | 1000000 lines | made --env-file <(chars $n '\n')
		1000000 | 1000001 3M  | 2 | 1000000 lines | with_settings '#' eval 'chars $((n - $(wc -l <etc/space.conf))) "\n" >>etc/space.conf; made'
		1000000 | 1000001 8M  | 2 | 1000000 lines | yes '#' | head -n $n | space-rm -
		        | 16M         | 2 | 1000000 lines | chars $n '\n' | space-rm -
	END
}

@test "a spec under 4M that is packed with JSON values is rejected without running out of memory" {
	limits <<-'END'
		| 2M-64 | 2 | 256K            | printf '{"notes": {"a": %s}}' "$(dense $n)" | space-set --spec - s
		| 2M-64 | 2 | 256K            | printf '{"notes": {"a": %s}}' "$(dense $n)" | space-create --spec -
		| 2M 4M-64 | 2 | too many values | printf '{"notes": {"a": %s}}' "$(dense $n)" | space-set --spec - s
	END
}

@test "fork counts, pool sizes and settings have upper limits, and the store's capacity and scope limits are enforced" {
	space-create --scope /two --name parent >/dev/null
	space-scope set /two --max-sandboxes 2
	space-scope set /small --max-memory 512M
	limits <<-'END'
		256   | 0 257   | 2  | 1 to 256   | fails_later_with 75 quota space-fork -c $n /two/parent
		1024  | +       | 2  | 1024       | with_settings 'max_sandboxes = 1' fails_later_with 75 . space-pool seed $n && space-pool seed 0
		65536 | +       | 2  | 65536      | with_settings "max_sandboxes = $n" made
		3     | 2       | 75 | max_sand   | with_settings "max_sandboxes = $n" made
		1536M | 1572863K | 75 | max_memory | with_settings "max_memory = $v" made
		1     | +       | 75 | quota      | space-create --scope /two
		1     | +       | 75 | quota      | space-create --scope /small
		32    | +       | 2  | 32         | with_settings "open_addresses = $(each $n '192.0.2.%d,' | sed 's/,$//')" made
	END
}

@test "space-suspend --shutdown suspends all sandboxes, even when there are more than its batch of 16" {
	space-fork -c 16 s >/dev/null
	space-suspend --shutdown
	run space-ls -q --state suspended
	space-ls -q | space-rm -
	space-wake --boot
	same "${#lines[@]}" 17
}

@test "the audit log is rotated at 4M, and loses no record" {
	local before
	before=$(space-audit -q | wc -l)
	fill_log "$SPACE_ROOT/audit/current.jsonl" 4M
	space-set -l a=1 s
	space-set -l a=2 s
	between 1 1K "$(size_of "$SPACE_ROOT/audit/current.jsonl")"
	same "$(space-audit -q | wc -l)" $((before + 2))
}
