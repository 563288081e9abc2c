#!/usr/bin/env bats
# Runs every example of space-tour(7) without root: as a member on this host, and over TLS from another network
# namespace. Only the names of hosts are changed.
# shellcheck disable=SC2016,SC2154,SC2317 # each_user calls the function `check`

load ../common
load ../users
load ../images
load ../mock-internet/internet

setup_file() { users_start; }
teardown_file() { users_stop; }

setup() {
	WORK=$(mktemp -d "$USERS_DIR/work.XXXXXX")
	chmod 777 "$WORK"
	cd "$WORK" || return
}

teardown() {
	remove_templates
	far_stop
	[[ -z ${SERVER-} ]] || { kill "$SERVER" && ip link delete mock-internet && umount "$INTERNET_DIR/net"; }
	[[ ! -e ${INTERNET_DIR-}/pid ]] || internet_stop
	[[ -z ${OTHER_SERVERS-} ]] || { kill "${OTHER_SERVERS[@]}" && space-destroy "$BATS_TEST_TMPDIR/store"; }
}

member() { as member1 "$@"; }

# example USER SUBSECTION [SED_SCRIPT [PREAMBLE]]: runs an example as `member` or as `far`, in the directory
# of that name.
example() {
	"$1" env -C "$WORK/$1" bash -e -o pipefail -c "${4-}
		$(manual_block space-tour.7 "$2" | sed "${3-}")" </dev/null
}

each_user() {
	local user
	for user in member far; do
		install -d -m 777 "$WORK/$user"
		cd "$WORK/$user" || return
		"$1" "$user"
		remove_all
	done
}

@test "the network and secrets" {
	check() {
		run -0 example "$1" 'The network' 's/example.com/test/g; s/example.org/wild.test/g'
		like "$output" 'allow.https.git\.test.*allow git\.test'
		echo a-key-for-the-tour >key.txt
		run -0 example "$1" Secrets 's/api.example.com/a.test/g; s,/v1/whoami,/mirror,'
		like "$output" '^space-placeholder-API_KEY.<Bearer \*+>.GET./mirror.sent$'
		"$1" space-secret rm API_KEY
	}
	internet_start
	far_start
	each_user check
}

@test "your own image" {
	check() {
		mkdir src && echo 'echo built >/out/result' >src/build.sh
		example "$1" 'Your own image' "s/registry.example.com/$REGISTRY/" "export HOME=$WORK REGISTRY_AUTH_FILE=$WORK/auth.json"
		same "$(<out/result)" built
	}
	export HOME=$WORK REGISTRY_AUTH_FILE=$WORK/auth.json NO_PROXY='*'
	start_registry
	far_start
	# The client pulls the image, so its namespace needs a route to the registry.
	echo 1 >/proc/sys/net/ipv4/ip_forward
	nsenter --net="$USERS_DIR/net" ip route add "${REGISTRY%:*}" via 198.18.0.1
	in_internet ip route add 198.18.0.0/30 via 192.0.2.1
	image base:a "$BUSYBOX"
	copy_image oci:base:a "docker://$REGISTRY/team/base"
	each_user check
	echo 0 >/proc/sys/net/ipv4/ip_forward
}

@test "forks, and a shared dataset" {
	check() {
		run -0 example "$1" Forks
		same "$output" 'try 2 won'
		mkdir data && seq 3 >data/train.csv && seq 2 >data/test.csv
		run -0 example "$1" 'A shared dataset'
		same "$(sort <<<"$output" | xargs)" '2 /data/test.csv 3 /data/train.csv dataset'
		eventually "$1" space-volume rm dataset
	}
	far_start
	each_user check
}

@test "a shared cache" {
	check() {
		run -0 example "$1" 'A shared cache' "s/mirror.example.com/apt.test/g; s/tool.deb/greeting.deb/g
			s,tool {},cat /usr/share/greeting,; s/seq 20/seq $(scaled 20)/"
		same "$(grep -c 'hello from apt' <<<"$output")" "$(scaled 20)"
		same "$("$1" space-fs volume:packages ls -q /)" greeting.deb
		eventually "$1" space-volume rm packages
	}
	internet_start
	far_start
	each_user check
}

@test "another host, which keeps the programs once it has adopted this host's CA" {
	local ready address
	local -A settings
	there() { SPACE_ROOT=$BATS_TEST_TMPDIR/store "$@"; }
	check() {
		"$1" space-create --name moved --memory 192M
		"$1" space-exec -n moved sh -c 'echo kept >/dev/shm/memory'
		example "$1" 'Another host' '' "id=moved; ssh() { ${settings[$1]} \"\${@:2}\"; }"
		same "$(there space-exec -n moved cat /dev/shm/memory)" kept
		there remove_all
	}
	far_start
	there space-init
	exec {ready}< <(there exec space-serve --listen "unix:$WORK/other.sock" 3>&-)
	OTHER_SERVERS=($!)
	read -r -u "$ready"
	exec {ready}< <(there exec space-serve --listen 0.0.0.0:0 --cert "$USERS_DIR/cert.pem" --key "$USERS_DIR/key.pem" 3>&-)
	OTHER_SERVERS+=($!)
	read -r -u "$ready" address
	settings[member]=SPACE_HOST=unix:$WORK/other.sock
	settings[far]="SPACE_HOST=https://198.18.0.1:${address##*:} SPACE_TOKEN=$(there space-token create --scope /far far)"

	member space-create --name early --memory 192M
	member space-suspend early
	member space-export early >stream
	refuses 4 'no signature.*--cold' member "${settings[member]}" space-import <stream
	member "${settings[member]}" space-import --cold <stream
	there refuses 2 'name a copy of another store' space-init --ca "$WORK"
	there space-init --ca "$SPACE_ROOT/assets/$(jq -r .authority "$SPACE_ROOT/machine.json")"
	each_user check
}
