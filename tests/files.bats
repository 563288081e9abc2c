#!/usr/bin/env bats
# Tests of space-cp, space-fs, and the options of space-run that copy files.
# shellcheck disable=SC2016

load common

setup_file() { space-create --name s --memory 192M >/dev/null; }
teardown_file() { remove_all; }
setup() { cd "$BATS_TEST_TMPDIR" && guest s 'rm -rf /w; mkdir -m 777 /w' || return; }

LIST='find . -mindepth 1 -printf "%p %y %m %l\n" | sort; find . -type f -printf "%p %Ts " -exec cat {} \; -printf "\n" | sort'

make_tree() {
	mkdir -p tree/{deep/er,empty,shut}
	echo one >tree/deep/er/file
	echo two >"tree/odd "$'\xff\n'"name"
	echo three >tree/shut/file
	: >tree/nothing
	ln -s /etc/passwd tree/link
	chmod 775 tree/nothing
	chmod 555 tree/shut
	touch -d 2001-02-03 tree/deep/er/file
}

@test "a directory tree that is copied into a sandbox and back keeps its names, modes, times and links" {
	make_tree
	space-cp tree s:/w
	same "$(guest s "cd /w/tree; export LC_ALL=C; $LIST")" "$(cd tree && LC_ALL=C bash -c "$LIST")"
	space-cp s:/w/tree back
	same "$(cd back && bash -c "$LIST")" "$(cd tree && bash -c "$LIST")"
}

@test "space-cp chooses the destination path by the rules of docker cp, in both directions" {
	mkdir -p dir/sub out
	echo x >dir/sub/file
	space-cp dir/sub/file s:/w/renamed
	space-cp dir/sub/file s:/w/
	space-cp dir s:/w/new
	space-cp dir/ s:/w/new
	space-cp dir/. s:/w
	space-cp dir/sub/file s:relative
	same "$(guest s 'cd /w; find . ~/relative -type f | sort' | xargs)" './file ./new/dir/sub/file ./new/sub/file ./renamed ./sub/file /root/relative'
	space-cp s:/w/file out
	space-cp s:/w/sub out
	space-cp s:/w/sub/. out/dot
	same "$(find out -type f | sort | xargs)" 'out/dot/file out/file out/sub/file'
	refuses 4 'Not a directory' space-cp dir s:/w/file
	refuses 4 'Not a directory' space-cp s:/w/sub out/file
	refuses 3 'No such file' space-cp dir/sub/file s:/w/absent/
	refuses 3 'No such file' space-cp dir s:/w/absent/deeper
	refuses 3 'No such file' space-cp absent s:/w
	refuses 3 'No such file' space-cp s:/w/absent out
	refuses 3 'no such sandbox' space-cp dir other:/w
	refuses 2 'exactly one' space-cp dir ./a:b
}

# bats test_tags=slow
@test "an empty file and a file twice the size of the guest's memory are copied in and out with constant memory use" {
	: >empty
	head -c "$(scaled $((384 << 20)))" /dev/urandom >large
	(
		cap_memory -v $((256 << 10))
		for file in empty large; do
			space-cp $file s:/w
			space-cp s:/w/$file $file.back
		done
	)
	cmp empty empty.back
	cmp large large.back
}

@test "an interrupted space-fs write keeps the old file, and creates no new file" {
	local name writer
	echo old | space-fs s write /w/file
	mkfifo input
	for name in file new; do
		space-fs s write /w/$name <input &
		exec {writer}>input
		head -c 1M /dev/zero >&"$writer"
		eventually guest s 'find /proc/[0-9]*/fd -lname "/w/*" | xargs -r stat -Lc %s | grep -qE ".{6}"'
		kill $!
		exec {writer}>&-
		eventually guest s '! find /proc/[0-9]*/fd -lname "/w/*" | grep -q .'
		same "$(guest s 'ls -A /w')" file
	done
	same "$(space-fs s read /w/file)" old
}

# is_writing PID DIR: succeeds if the process or its child has a file of at least 10000 bytes in DIR open.
is_writing() { { echo "$1"; pgrep -P "$1"; } | xargs -I PID find /proc/PID/fd -lname "$PWD/$2/*" -exec stat -Lc %s {} + | grep -qE '.{5}'; }

# interrupt SIGNAL DIR ARGUMENT...: runs space-cp with the arguments, sends SIGNAL once it is writing into DIR, and
# asserts that it dies of that signal. env resets the signals, because a background job would ignore SIGINT.
interrupt() {
	local status=0
	env --default-signal space-cp "${@:3}" 3>&- &
	eventually is_writing $! "$2"
	kill -s "$1" $!
	wait $! || status=$?
	same "$(kill -l $status)" "$1"
}

@test "a copy out of a sandbox that is interrupted or fails keeps the old file, and leaves no other file" {
	local signal
	guest s 'mkdir /w/tree; truncate -s 1T /w/tree/endless'
	mkdir to
	echo old >to/file
	for signal in INT TERM HUP KILL; do
		interrupt $signal to s:/w/tree/endless to/file
		interrupt $signal to s:/w/tree/. to
	done
	refuses 1 'exceeds the size limit of 1M' space-cp --max-size 1M s:/w/tree/endless to/file
	same "$(ls -A to) $(<to/file)" 'file old'
}

@test "a copy into a sandbox keeps the old file, and leaves no other file, if space-cp or the VM is killed" {
	truncate -s 1T endless
	space-fork --name doomed s
	echo old | space-fs doomed write /w/file
	space-cp endless doomed:/w/file 3>&- &
	eventually guest doomed 'find /proc/[0-9]*/fd -lname "/w/*" | grep -q .'
	kill -KILL $!
	space-cp endless doomed:/w/new 3>&- &
	eventually guest doomed 'find /proc/[0-9]*/fd -lname "/w/*" | grep -q . && sync /w'
	kill -KILL "$(field doomed vmm_pid)"
	wait $! || status=$?
	same "${status-}" 4
	same "$(guest doomed 'ls -A /w; cat /w/file' | xargs)" 'file old'
	space-rm doomed
}

@test "a file error names the path that caused it, and names the sandbox only if that path is in the guest" {
	mkdir -p proj/sub
	head -c 20M /dev/zero >proj/sub/large
	refuses 3 '^space-cp: s: /no/such/dir: parent directory /no/such: No such file' space-cp proj s:/no/such/dir
	refuses 5 '^space-cp: s: /etc/proj: Permission denied' space-cp -u user proj s:/etc
	refuses 3 '^space-cp: absent: No such file' space-cp absent s:/w
	guest s 'cd /w; mkdir -p proj/sub/large out/shut; touch file out/shut/file; chmod 600 out/shut/file'
	refuses 4 '^space-cp: s: /w/proj/sub/large: Is a directory' space-cp proj s:/w
	refuses 5 '^space-cp: s: /w/out/shut/file: Permission denied' space-cp -u user s:/w/out .
	refuses 3 '^space-cp: no/such: parent directory no: No such file' space-cp s:/w/file no/such
	refuses 4 '^space-cp: \./proj/sub/large: Not a directory' space-cp s:/w/proj .
	same "$(space-cp --json s:/w/file no/such 2>&1 | jq -r .reason)" host_file
	same "$(space-cp --json s:/w/absent . 2>&1 | jq -r .reason)" null
	refuses 3 's: /w/absent: No such file' space-fs s mv /w/absent /w/new
	refuses 3 's: /no/new: parent directory /no: No such file' space-fs s mv /w/file /no/new
	refuses 4 's: /w/out: Is a directory' space-fs s mv /w/file /w/out
	refuses 5 's: /etc/file: Permission denied' space-fs -u user s mv /w/file /etc/file
	refuses 5 's: /etc/passwd: Permission denied' space-fs -u user s mv /etc/passwd /w/new
	refuses 4 's: /w/file/new: parent directory /w/file: Not a directory' space-fs s write /w/file/new </dev/null
	guest s 'chown user /w/out'
	refuses 5 'remove /w/out/shut/file: Permission denied' space-fs -u user s rm -r /w/out
}

@test "a copy out of a sandbox creates no device or set-ID file, and follows no symbolic link that the guest sent" {
	mkdir outside into
	guest s "cd /w; mkdir t; cp /bin/true t/suid; chmod 6755 t/suid; mknod t/disk b 7 0; mkfifo t/pipe; ln -s $PWD/outside t/sub; ln -s $PWD/outside top"
	run -0 space-cp s:/w/t/. into
	like "$output" '2 devices, sockets or pipes were skipped'
	same "$(find into -mindepth 1 -printf '%f %y %m\n' | sort | xargs)" 'sub l 777 suid f 755'
	refuses 4 'the source is a symbolic link' space-cp s:/w/top result
	ln -s outside result
	guest s 'cd /w; rm t/sub top; mkdir t/sub top; echo escaped | tee t/sub/file >top/file'
	refuses 4 'sub: (Not a directory|Too many levels)' space-cp s:/w/t/. into
	refuses 4 'is a symbolic link' space-cp s:/w/top result
	same "$(ls -A outside)" ''
	same "$(space-cp s:/w/t - 2>/dev/null | tar -tv | awk '{ print $1, $NF }' | xargs)" 'drwxr-xr-x t/ drwxr-xr-x t/sub/ -rw-r--r-- t/sub/file -rwxr-xr-x t/suid'
}

@test "space-cp treats - as a tar archive, and refuses an archive that is truncated or leads outside the destination" {
	make_tree
	ln tree/deep/er/file tree/hard
	tar -cz tree | space-cp - s:/w
	same "$(guest s 'stat -c %h /w/tree/hard')" 2
	mkdir back
	space-cp s:/w/tree - | tar -xp -C back
	same "$(cd back/tree && bash -c "$LIST")" "$(cd tree && bash -c "$LIST")"
	truncate -s 3M sparse
	tar -cS sparse | space-cp - s:/w
	same "$(space-fs s stat /w/sparse -o size_bytes)" $((3 << 20))
	head -c 1M /dev/zero >large
	refuses 1 'tar archive: Truncated' bash -c 'tar -c large | head -c 500K | space-cp - s:/w'
	refuses 2 'leads outside' bash -c 'tar -cP --transform s,^,../, large | space-cp - s:/w'
	eventually guest s '! ls /w/large /large'
}

@test "with -u, copied files belong to that user, and file access is limited to that user's permissions" {
	head -c 8M /dev/zero >file
	space-cp -u user file s:
	same "$(guest s 'stat -c %U /home/user/file')" user
	refuses 5 'Permission denied' space-cp -u user file s:/etc
	refuses 5 'Permission denied' space-fs -u user s read /etc/shadow
	refuses 2 "no user 'nobody-here'" space-fs -u nobody-here s ls /
}

@test "space-fs reads, writes, lists, creates, moves and removes files and directories" {
	space-fs s mkdir -p /w/a/b /w/a
	printf first | space-fs s write /w/a/file
	guest s 'chmod 751 /w/a/file; chown user /w/a/file; ln -s file /w/a/link'
	printf second | space-fs s write /w/a/link
	same "$(space-fs s ls /w/a -o name,type,target | xargs)" 'b directory - file file - link symlink file'
	same "$(space-fs s stat -L /w/a/link -o mode,uid,size_bytes | xargs)" '0751 1000 6'
	echo 42 | space-fs s write /proc/sys/vm/swappiness
	space-fs s mv /w/a/file /w/moved
	same "$(space-fs s read /w/moved /proc/sys/vm/swappiness)" second42
	refuses 4 'File exists' space-fs s mkdir /w/a
	refuses 4 'File exists|Not a directory' space-fs s mkdir -p /w/moved
	refuses 4 'not empty' space-fs s rm /w/a
	refuses 4 'Is a directory' space-fs s read /w
	refuses 4 'Is a directory' space-fs s write /w </dev/null
	refuses 3 'No such file' space-fs s rm -r /w/absent /w/a
	refuses 2 "give the directory's own name" space-fs s rm -r /w/..
	same "$(space-fs s ls -q /w)" moved
}

@test "space-fs read takes an offset and a length, and space-fs ls takes a depth and a limit on entries" {
	guest s 'cd /w; mkdir -p a/b/c a/shut; chmod 700 a/shut; printf 0123456789 >a/file; ln a/file a/b/hard; ln -s a link'
	same "$(space-fs s read --offset 2 --length 3 /w/a/file /w/a/b/hard) $(space-fs s read --offset 8 --length 9 /w/a/file)" '234234 89'
	space-fs s read --length 0 /w/a/file >got
	space-fs s read --offset 11 /w/a/file >>got
	space-fs s read --offset 9223372036854775807 /w/a/file >>got
	same "$(<got) $(space-fs s read --length 70000 /dev/zero | wc -c)" ' 70000'
	same "$(space-fs s ls -q --depth 2 /w | xargs)" 'a a/b a/file a/shut link'
	same "$(space-fs s ls --depth 999 --limit 7 -o name,links /w | grep hard)" $'a/b/hard\t2'
	refuses 2 'more than 6 entries' space-fs s ls --depth 9 --limit 6 /w
	like "$(space-fs -u user s ls --depth 9 /w 2>&1)" '1 subdirectory could not be read'
	guest s 'cd /tmp; mkdir -p deep/$(printf "d/%.0s" {1..129})'
	like "$(space-fs s ls --depth 200 /tmp/deep 2>&1 >/dev/null)" 'only the first 128 levels'
	run -2 space-fs --json s changes -q
	refuses 2 'watch --entries needs --describe' space-fs s watch --entries /w
	refuses 2 depth space-fs s ls --depth 0 /w
	same "$(space-fs --json s read /w/absent 2>&1 | jq -r .cause)" ENOENT
}

@test "space-fs write can append and create parent directories, and changes nothing if the input does not match --size" {
	printf one | space-fs s write --parents --size 3 /w/a/b/file
	printf two | space-fs s write --append --size 3 /w/a/b/file
	printf new | space-fs s write --append /w/a/log
	refuses 3 'No such file' space-fs s write /w/absent/file </dev/null
	refuses 2 'has 4 bytes, not the expected 5' space-fs s write --size 5 /w/a/b/file <<<abc
	refuses 2 'has 4 bytes, not the expected 5' space-fs s write --parents --size 5 /w/c/file <<<abc
	refuses 2 'more than the expected 300000 bytes' space-fs s write --append --size 300000 /w/a/b/file </dev/zero
	same "$(space-fs s ls -q --depth 9 /w | xargs) $(space-fs s read /w/a/b/file /w/a/log)" 'a a/b a/b/file a/log onetwonew'
}

@test "space-fs write replaces a user's own file, but writes in place if replacing would alter links or owner, or is denied" {
	local name
	guest s 'cd /w; mkdir shut; for f in own linked others shut/own closed; do echo old contents >$f; done
		ln linked twin; chown user: own linked shut/own; chmod 666 others; chmod 640 own'
	inodes() { guest s 'cd /w; stat -c "%n %U %a %i" own linked others shut/own'; }
	inodes >before
	for name in own linked others shut/own; do printf new | space-fs -u user s write /w/$name; done
	same "$(inodes | diff before - | grep '^>' | cut -d ' ' -f 2-4)" 'own user 640'
	same "$(space-fs s read /w/{own,twin,others,shut/own})" newnewnewnew
	refuses 5 'Permission denied' space-fs -u user s write /w/closed </dev/null
	refuses 5 'Permission denied' space-fs -u user s write /w/shut/new </dev/null
}

# changed SANDBOX [OPTION...]: prints the tracked file changes on one line, sorted, each as PATH:KINDS.
changed() { space-fs "$1" changes -o path,kinds "${@:2}" | tr '\t' : | LC_ALL=C sort | xargs; }
tracker() { space-fs --json s changes "${@:2}" | jq -rc "$1"; }

@test "space-fs tracks changes to files that match globs, and lists the changes since a cursor or a time" {
	local cursor time
	same "$(tracker .)" '{"files":[],"monitoring_enabled":false,"observed_since":null,"retained_since":null,"cursor":null,"overflowed":false}'
	guest s 'cd /w; mkdir -p .git src/gen; touch old.c src/gone.c'
	same "$(space-fs --json s track --include '*.c' --exclude 'src/gen' /w/ | jq -c '[keys, .monitoring_enabled]')" '[["monitoring_enabled","observed_since"],true]'
	guest s 'cd /w; tee .git/a.c src/gen/b.c notes <<<x; mv old.c new.c; rm src/gone.c; mkdir -p d/e; : >d/e/deep.c'
	echo x | space-fs s write /w/src/put.c
	like "$(changed s)" '^d/e/deep.c:created new.c:created old.c:renamed src/gone.c:removed src/put.c:created,modified,chmod$'
	cursor=$(tracker .cursor)
	echo y | space-fs s write /w/src/put.c
	same "$(changed s --cursor "$cursor")" src/put.c:modified
	guest s 'chmod 600 /w/new.c'
	same "$(changed s --cursor "$cursor")" 'new.c:chmod src/put.c:modified'
	time=$(tracker '.files[-1].last_modified_at')
	same "$(changed s --since "$(TZ=UTC-2 date -d "$time" +%FT%T.%N%:z)")" new.c:chmod
	same "$(changed s --window 1h)" "$(changed s)"
	refuses 3 'No such file' space-fs s track /w/absent
	same "$(tracker '[.files[0].root, .overflowed]')" '["/w",false]'
	refuses 2 'invalid cursor' space-fs s changes --cursor 12
	refuses 2 'not a time' space-fs s changes --since today
	refuses 2 'only one of --since, --window and --cursor' space-fs s changes --window 1m --cursor "$cursor"

	space-fs s track --no-default-excludes
	guest s 'mkdir ~/.git; touch /w/late.c'
	same "$(tracker '[(.files[] | .root, .path), .overflowed]' --cursor "$cursor")" '["/root",".git",true]'
	space-fs s untrack
	space-fs s untrack
	same "$(tracker .monitoring_enabled)" false
}

@test "change tracking survives a suspend and a fork, and reports when it has dropped paths" {
	local cursor
	space-fs s track /w
	guest s 'mkdir /w/before'
	space-suspend s
	space-fork --name child s >/dev/null
	guest child 'mkdir /w/forked'
	same "$(changed child) / $(changed s)" 'before:created forked:created / before:created'
	space-rm child
	cursor=$(tracker .cursor)
	guest s 'cd /w; long=$(printf %0250d 0); for i in {1..15}; do path+=$long/; done; mkdir -p $path; cd $path; touch {1..300}'
	same "$(tracker '[.overflowed, .retained_since > .observed_since, (.files | length < 300), .files[-1].path[-4:]]' --cursor "$cursor")" '[true,true,true,"/300"]'
	same "$(tracker '[.overflowed, .files]' --cursor "$(tracker .cursor)")" '[false,[]]'
	space-fs s untrack
}

@test "space-fs watch reports changes in a tree, including new directories, and exits when the tree is removed" {
	space-fs s watch -r /w >events &
	eventually grep -q ^ready events
	guest s 'mkdir -p /w/a/b; echo x >/w/a/b/file'
	eventually grep -qx $'create\t/w/a/b/file' events
	guest s 'echo y >>/w/a/b/file; mv /w/a /w/c; rm -r /w/c; mv /w /moved; rmdir /moved'
	wait $!
	like "$(xargs <events)" '^ready /w create /w/a .*write /w/a/b/file .*rename /w/a create /w/c .*remove /w/c .*remove /w$'
}

@test "space-run copies files in and out, even if the command fails, and --keep-failed keeps a failed sandbox" {
	mkdir job && echo 20 >job/input
	space-run -n --put job:/ --get /job/output:result -- sh -c 'echo $(($(cat /job/input) + 1)) >/job/output'
	run -3 space-run -n -w /tmp --get log:log -- sh -c 'echo why >log; exit 3'
	refuses 125 'symbolic link copied from the guest' space-run -n --get /out:out --get /log:out/sub/log -- sh -c "mkdir /out; ln -s $PWD/job /out/sub; echo x >/log"
	same "$(ls job)" input
	same "$(cat result log | xargs)" '21 why'
	refuses 125 'get: /absent: No such' space-run -n --get /absent:. -- true
	refuses 125 'get: no/log: parent directory no: No such' space-run -n --get /log:no/log -- echo never
	refuses 125 'put: absent: No such' space-run -n --put absent:/ -- echo never
	space-run -n --keep-failed -- true
	same "$(space-ls -o name)" s
	run -4 space-run -n --name kept --keep-failed -- sh -c 'echo evidence >/dev/shm/file; exit 4'
	like "$output" "kept sandbox $(field kept id)"
	space-suspend kept
	same "$(space-fs kept read /dev/shm/file)" evidence
	space-rm kept
}

@test "--exclude leaves files out in both directions, and of a tar archive" {
	mkdir -p tree/{a/node_modules/x,docs,a/docs} && touch tree/{keep,1.o,a/2.o,a/node_modules/x/y,docs/1,a/docs/2}
	local excludes=(--exclude '*.o' --exclude node_modules/ --exclude /docs) kept='./a ./a/docs ./a/docs/2 ./keep'
	space-cp "${excludes[@]}" tree s:/w/in
	guest s 'mkdir /w/tar'
	tar -c -C tree . | space-cp "${excludes[@]}" - s:/w/tar
	space-cp tree s:/w/all
	space-cp "${excludes[@]}" s:/w/all out
	same "$(guest s 'for dir in in tar; do cd /w/$dir; find . -mindepth 1 | sort | xargs; done')" "$kept"$'\n'"$kept"
	same "$(cd out && find . -mindepth 1 | sort | xargs)" "$kept"
	refuses 2 'the pattern is empty' space-cp --exclude / tree s:/w
}

@test "--gitignore leaves out .git and what git ignores, with or without a repository" {
	mkdir -p tree/{sub/build,nested} && touch tree/{.env,a.log,sub/.env,sub/build/x,sub/new,nested/{own,other}}
	printf '%s\n' .env '*.log' build/ >tree/.gitignore
	git init -q tree/nested && echo own >tree/nested/.git/info/exclude
	space-cp --gitignore tree s:/w/plain
	git init -q tree && git -C tree add -f a.log
	git -C tree config core.fsmonitor "touch $PWD/ran"
	space-cp --gitignore tree s:/w/repository
	space-cp --gitignore tree/sub s:/w/sub
	same "$(guest s 'cd /w; find . -type f -o -name .git | LC_ALL=C sort | xargs')" \
		"$(echo ./plain/{.gitignore,nested/other,sub/new} ./repository/{.gitignore,a.log,nested/other,sub/new} ./sub/new)"
	[[ ! -e ran ]]
	refuses 2 'applies only to a directory on the host' space-cp --gitignore s:/w out
}
