#!/usr/bin/env bats
# space-ssh, with OpenSSH's clients, rsync and git. The tests share the sandbox Box, which belongs to member1.
# shellcheck disable=SC2016,SC2029,SC2154 # the guest expands the commands, and `run` sets stderr

load common
load images
load terminal
load users

setup_file() {
	users_start
	echo a-value-of-no-worth | as member1 space-secret set KEY --host echo.test
	as member1 space-create --name Box --secret KEY --env $'GREETING=two\nlines' --env PATH=/opt/bin:/usr/bin:/bin
	SPACE_SCOPE=$(as member1 space-inspect Box | gojq -r .scope)
	export SPACE_SCOPE CONFIG=$USERS_DIR/ssh_config
	as member1 space-ssh --config >"$CONFIG"
}

teardown_file() {
	unset SPACE_SCOPE
	remove_templates
	as member1 space-secret rm KEY
	users_stop
}

setup() { cd "$BATS_TEST_TMPDIR" || return; }
teardown() { [[ -z ${BACKGROUND-} ]] || kill "$BACKGROUND"; }

ssh() { command ssh -F "$CONFIG" "$@"; }
no_server_runs() { [[ $(space-ps Box) != *running*ssh-launcher* ]]; }

# copy_program PROGRAM: installs a program of the host in Box, with its own copy of its libraries.
copy_program() {
	local dir=opt/$1 path
	path=$(command -v "$1")
	mkdir -p "$dir" opt/bin
	ldd "$path" | grep -o '/[^ ]*' | xargs cp -t "$dir" "$path"
	printf '#!/bin/sh\nexec %s "$@"\n' "/$dir/ld-linux-x86-64.so.2 --library-path /$dir /$dir/$1" >"opt/bin/$1"
	chmod +x "opt/bin/$1"
	space-cp opt Box:/
	rm -r opt
}

@test "parallel first connections copy the server once, and leave no process and no listening port" {
	local i jobs=()
	for i in 1 2 3; do
		as member1 space-ssh -u user Box echo "$i" >"out$i" 2>&1 </dev/null &
		jobs+=($!)
	done
	for i in "${jobs[@]}"; do wait "$i"; done
	same "$(cat out1 out2 out3)" $'1\n2\n3'
	space-audit --json | grep -F "$(field Box id)" >audit
	same "$(grep -c 'sandbox\.file.*write /run' audit)" 1
	same "$(grep -c '"sandbox\.ssh".*"user"' audit)" 3
	# Only the guest agent listens, on port 7001.
	same "$(space-ssh Box cat /proc/net/tcp </dev/null | awk '$4 == "0A" && $2 !~ /:1B59$/')" ''
	eventually no_server_runs
}

@test "a session has the user, the directory and the environment that space-exec gives, and nothing of the server's" {
	local user report='id; pwd; umask; ls /proc/self/fd; grep SigIgn /proc/self/status; env | grep -vE "^(SSH_C|SHLVL|_=)" | sort'
	same "$(ssh -n Box.space "$report")" "$(guest Box "$report")"
	for user in user user:5; do
		same "$(ssh -n "$user@Box.space" "$report")" "$(space-exec -n -u "$user" Box bash -c "$report")"
	done
	like "$(ssh -n Box.space 'echo "$SSH_CONNECTION,$GREETING,$KEY"')" $'^127.0.0.1 0 127.0.0.1 22,two\nlines,.*KEY$'
	run -255 ssh -n absent@Box.space true
	like "$output" "no user 'absent' in the sandbox"
}

@test "input, both outputs and the exit status pass through, even for an account that has no shell" {
	head -c 1M /dev/urandom >data
	run -7 --separate-stderr space-ssh --user nobody Box -- 'sha256sum; id -un >&2; exit 7' <data
	same "$output $stderr" "$(sha256sum <data) nobody"
}

@test "a terminal has a login shell, follows resizing and passes on an interrupt" {
	term new-session -d -x 80 -y 24 "space-ssh -u user Box; echo status \$?; space-ssh --tty Box tty; read -r" 3>&-
	shows 'user@.*\$'
	enter 'echo $0 $(stty size) $(stat -c %U:%a $SSH_TTY)'
	shows '^-bash 24 80 user:620$'
	term resize-window -x 100 -y 30
	enter 'sh -c '\''until stty size | grep "30 100"; do :; done; exec sleep 1000'\'
	shows '^30 100$'
	term send-keys C-c
	shows '\^C'
	enter 'exit 9'
	shows '^status 9$'
	shows '^/dev/pts/'
	term kill-server
}

@test "scp with both protocols, sftp, rsync and git copy files both ways" {
	local program
	for program in scp rsync; do copy_program "$program"; done
	mkdir -p tree/sub
	head -c 300K /dev/urandom >'tree/sub/a file'
	scp -F "$CONFIG" -r tree user@Box.space:by-sftp
	scp -F "$CONFIG" -O -r user@Box.space:by-sftp by-scp
	rsync -e "ssh -F $CONFIG" -a by-scp/ Box.space:/srv/by-rsync
	rsync -e "ssh -F $CONFIG" -a Box.space:/srv/by-rsync/ back
	diff -r tree back
	run -0 sftp -F "$CONFIG" -b - user@Box.space <<<$'pwd\nls -l by-sftp/sub\nget "/srv/by-rsync/sub/a file" got'
	like "$output" 'directory: /home/user.* user +user +307200 '
	cmp got 'tree/sub/a file'

	export GIT_SSH_COMMAND="ssh -F $CONFIG"
	guest Box 'git init -q --bare -b main /srv/repo'
	git -C tree init -q -b main
	git -C tree add .
	git -C tree -c user.name=test -c user.email=test@example.com commit -qm first
	git -C tree push -q Box.space:/srv/repo main
	git clone -q ssh://Box.space/srv/repo clone
	cmp 'clone/sub/a file' got
}

# An editor sends a script that starts its server, and then reaches that server through the same connection.
@test "a shared connection starts a server that outlives it, and forwards ports in both directions" {
	local shared=(-o ControlPath=control Box.space)
	ssh -f -N -M -D 127.0.0.1:1080 -L 127.0.0.1:8001:localhost:8000 -R 8002:127.0.0.1:8001 "${shared[@]}" 3>&-
	ssh -T "${shared[@]}" bash <<-'END'
		mkdir /srv/web && cd /srv/web && echo served >page
		perl -MIO::Socket::INET -e '$server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8000", Listen => 5);
			while ($client = $server->accept) { 1 until <$client> !~ /\S/; print $client "HTTP/1.0 200 OK\r\n\r\nserved"; close $client }' &
	END
	space-wait --timeout "$(seconds 30)s" Box --port 8000
	same "$(curl -sS --noproxy '*' http://127.0.0.1:8001/)" served
	same "$(curl -sS --noproxy '' --proxy socks5h://127.0.0.1:1080 http://localhost:8000/)" served
	same "$(ssh -n "${shared[@]}" 'curl -sS http://127.0.0.1:8002/')" served
	ssh -O exit "${shared[@]}"
	eventually no_server_runs
	like "$(ssh -W localhost:8000 Box.space <<<$'GET /\n')" 'served$'
}

@test "sessions on a shared connection can start while others end" {
	local i jobs=() shared=(-o ControlPath=control Box.space)
	ssh -f -N -M "${shared[@]}" 3>&-
	for i in {1..30}; do
		# With this ProxyCommand, a session fails instead of falling back to a connection of its own.
		ssh -n -o ProxyCommand=false "${shared[@]}" "exit $i" &
		jobs[i]=$!
	done
	for i in {1..30}; do wait_for_status "$i" "${jobs[i]}"; done
	ssh -O exit "${shared[@]}"
}

@test "the SSH agent is forwarded only on request" {
	export SSH_AUTH_SOCK=$PWD/agent
	ssh-agent -D -a "$SSH_AUTH_SOCK" >/dev/null 3>&- &
	BACKGROUND=$!
	ssh-keygen -q -t ed25519 -N '' -C forwarded-key -f key
	eventually ssh-add -q key
	copy_program ssh-add
	printf 'Include %s\nHost *\nForwardAgent yes\n' "$CONFIG" >forwards-to-all
	same "$(command ssh -F forwards-to-all -n Box.space 'echo "${SSH_AUTH_SOCK-none}"')" none
	same "$(space-ssh Box 'echo "${SSH_AUTH_SOCK-none}"' </dev/null)" none
	like "$(space-ssh -A -u user Box ssh-add -l </dev/null)" forwarded-key
}

@test "a connection wakes the sandbox, a fork has its own host key, and the wrong key is refused" {
	local key
	space-fork --name copy Box
	space-suspend Box
	key=$(space-ssh --known-hosts Box)
	like "$key" '^Box\.space ssh-ed25519 [A-Za-z0-9+/]{68}$'
	in_state Box suspended
	same "$(ssh -n Box.space 'echo $SPACE_SANDBOX_ID')" "$(field Box id)"
	same "$(ssh -n copy.space 'echo $SPACE_SANDBOX_ID')" "$(field copy id)"
	run -255 space-ssh -o 'ProxyCommand=space-ssh --proxy copy' Box touch /reached
	like "$output" 'Host key verification failed'
	refuses 3 reached space-fs copy stat /reached
	space-rm -f copy
}

@test "a template with no C library and no accounts works, under a name that another sandbox had" {
	mkdir -p tree/{bin,work}
	cp "$(command -v busybox)" tree/bin/sh
	chown 1234 tree/work
	tar -cf layer.tar -C tree .
	image oci:a layer.tar
	umoci config --image oci:a --config.user 1234:56 --config.workingdir /work --config.env LD_PRELOAD=/absent.so
	space-template import bare oci:oci
	space-create --name copy --memory 192M bare
	same "$(space-ssh -t copy 'echo $(id -u):$(id -g) $PWD $LD_PRELOAD' 2>&1 </dev/null | head -n 1)" $'1234:56 /work /absent.so\r'
	space-fs copy rm --user root /bin/sh
	run -127 space-ssh copy true
	like "$output" 'cannot run /bin/sh in the sandbox'
	scp -F "$CONFIG" layer.tar copy.space:
	space-fs copy read /work/layer.tar | cmp - layer.tar
	space-rm -f copy
}

@test "a member reaches their own sandbox through the server, and another member does not" {
	local box
	box=$(field Box id)
	run -5 as member1 space-ssh Box 'cat; exit 5' <<<typed
	same "$output" typed
	as member1 sh -ec 'echo mine >file; scp -F "$0" file Box.space:/srv/mine' "$CONFIG"
	same "$(space-fs Box read /srv/mine)" mine
	refuses 125 'no such sandbox' as member2 space-ssh "$box" true
	refuses 125 'no such sandbox' as member2 space-ssh --proxy "$box" </dev/null
	refuses 125 'no such sandbox' as member2 space-ssh --known-hosts "$box"
	run -255 as member2 ssh -F "$CONFIG" "$box.space" true
	like "$output" 'no such sandbox'
	# ssh runs as the member, and not on the server.
	run -255 as member1 space-ssh --ssh-option 'ProxyCommand=touch ran' Box true
	same "$(stat -c %U "$USERS_DIR/home/member1/ran")" member1
}

@test "names stay text, and a missing sandbox or program is reported in one line" {
	local name
	for name in "a'b" 'a\b'; do
		printf 'User "%s"\nInclude %s\n' "$name" "$CONFIG" >odd-user
		same "$(command ssh -F odd-user -TG Box.space | grep ^proxycommand)" 'proxycommand false'
	done
	refuses 125 'is not the name or the ID' space-ssh --known-hosts $'Box.space\n*'
	refuses 125 'is not the name or the ID' space-ssh 'Box;id'
	refuses 125 "is not a user's name" space-ssh -u "a'b" Box
	refuses 125 'absent: no such sandbox' space-ssh absent
	refuses 125 'install the packages dropbear-bin' with_mount "$(command -v dropbear)" '--bind /dev/null' space-ssh Box
	refuses 125 'install the package openssh-client' with_mount "$(type -P ssh)" '--bind /dev/null' space-ssh Box
}
