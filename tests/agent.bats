#!/usr/bin/env bats
# Tests of space-agent, with shell scripts as the agents. tests/agents has the tests with real agents.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

load common
load agent
load terminal
load users

setup() { agent_setup; }
teardown() {
	term kill-server 2>/dev/null || true
	[[ -z ${USERS_SERVER-} ]] || users_stop
	remove_all
}

@test "the agent gets the history and the uncommitted changes but nothing private, and its work becomes a branch" {
	local before hook
	git tag v1 && git branch other && git branch space/earlier
	echo staged >staged && git add staged && echo two >>file && mkdir sub && echo new >sub/untracked
	echo private-value >.env
	git remote add origin https://user:private-value@git.test/project
	for hook in reference-transaction post-index-change pre-commit post-checkout; do
		printf '#!/bin/sh\ntouch %s/hook-ran # private-value\n' "$HOME" >".git/hooks/$hook"
		chmod +x ".git/hooks/$hook"
	done
	before=$(users_state)

	run -7 --separate-stderr space-agent sh sub -- 'pwd; cd ..; git status --short; git for-each-ref --format="%(refname:short)" refs/heads refs/tags
		cat; grep -rl private-value . || true
		echo made >made; git add made; git commit -qm "$(printf "Add \033[2Jmade")" made; echo later >later; echo x >.env; exit 7' <<<input
	same "$output" $'/workspace/project/sub\n M file\nA  staged\n?? sub/\nmain\nother\nv1\ninput'
	like "$stderr" $'^space/sh:\n  [0-9a-f]+ Uncommitted changes\n  [0-9a-f]+ Add \\\\x1b\\[2Jmade\n  later \\| 1 \\+\n  made  \\| 1 \\+\n  2 files changed'
	same "$(git ls-tree -r --name-only space/sh | xargs)" '.gitignore file later made staged sub/untracked'
	same "$(git log -1 --format='%an <%ae>' space/sh^)" 'Test "the" user <user@example.com>'
	same "$(users_state)" "$before"
	[[ ! -e $HOME/hook-ran ]]
	same "$(space-agent ls -o name,profile,state,branch,directory)" $'sh\tsh\tsuspended\tspace/sh\t'"$PWD"
	git fsck --no-progress --no-dangling
}

@test "the same command resumes the sandbox, and no pull loses a commit of the user's or moves a checkout" {
	work 'echo 1 >a; sleep 1000 >/dev/null 2>&1 &'
	same "$(work 'pgrep -c sleep; echo 2 >a; git commit -qam Change --allow-empty' 2>/dev/null)" 1
	same "$(git show space/sh:a)" 2

	git checkout -q space/sh && git commit -q --allow-empty -m Mine
	run -0 work 'echo 3 >a; git checkout -qb side; git commit -qm Side --allow-empty; git checkout -q main; echo s >file; git stash -q
		git branch fix.a side; git branch fix_a side; git worktree add -q --detach /other; echo w >/other/file'
	like "$output" 'space/sh is checked out or has commits of your own, so the work goes to (space/sh\+[0-9a-f]{12})'
	same "$(git show "${BASH_REMATCH[1]}:a") $(git log -1 --format=%s) $(git status --short)" '3 Mine '
	same "$(git log -1 --format=%s space/sh+side) $(git show "$(git branch --list --format='%(refname)' 'space/sh+stash-*'):file")" 'Side s'
	same "$(git branch --list 'space/sh+fix_a*' | wc -l) $(git show space/sh+worktrees+other:file)" '2 w'

	refuses 125 'sh exists, so its template, sizes and volumes cannot change' work true --memory 1G
	refuses 125 'sh exists, and has the profile sh' space-agent --name sh shell
	space-exec -n "$(sandbox_of sh)" touch /workspace/project/unpulled
	refuses 4 'sh has work that was never pulled' space-agent rm
	git checkout -q main
	same "$(space-agent pull --json 2>/dev/null | gojq -r '.files[]' | grep -c unpulled)" 1
	space-agent rm sh
	same "$(space-agent ls)$(git for-each-ref refs/space-agent)" ''
	refuses 125 'space/sh has earlier work that is not merged' work true
}

@test "push merges the user's later changes with the agent's, and changes nothing after a conflict" {
	echo draft >mine
	work 'echo agent >theirs; git add theirs; git commit -qm Agent; echo more >>theirs'
	echo final >mine && echo two >>file && git commit -qm Second file
	space-agent push
	in_state "$(sandbox_of sh)" suspended
	same "$(work 'cat mine file theirs; git log --format=%s | sort; git status --short' 2>/dev/null | xargs -d '\n')" \
		'final one two agent more Agent Merge commits from the host Second first  M theirs ?? mine'
	echo user >theirs
	refuses 1 "your changes conflict with the agent's in theirs" space-agent push
	# After the user has merged the branch, the sandbox has nothing of its own.
	rm mine theirs && git merge -q space/sh && echo three >>file
	space-agent push sh .
	run -0 work 'git status --short; git rev-parse HEAD'
	same "$output" $' M file\n'"$(git rev-parse HEAD)"$'\nspace-agent: sh has made no changes'
}

@test "a merge of the branch overwrites no ignored file, and undone work leaves the branch" {
	echo private | tee .env >local && echo local >>.git/info/exclude
	run -0 work 'echo x >.env; git add -f .env; mkdir local; touch local/x wanted'
	like "$output" 'the agent has added .env and more, which would overwrite'
	git worktree add -q --detach ../merged && cp .env local ../merged && git -C ../merged merge -q space/sh
	same "$(cat ../merged/{.env,local,wanted})" $'private\nprivate'
	work 'git reset -q --hard; git clean -qfd'
	same "$(git rev-parse space/sh)" "$(git rev-parse HEAD)"
}

@test "--count forks attempts that run at once, and gives a branch for each" {
	run -1 --separate-stderr space-agent --count 2 sh -- 'read -r line; echo "$line $SPACE_AGENT_NAME" | tee result; exit "${SPACE_AGENT_NAME#*-}" ' <<<task
	same "$(sort <<<"$output")" $'sh-1: task sh-1\nsh-2: task sh-2'
	same "$(git show space/sh-1:result space/sh-2:result)" $'task sh-1\ntask sh-2'
	same "$(field "$(sandbox_of sh-2)" parent)" "$(field "$(sandbox_of sh-1)" id)"
	refuses 2 'has several attempts; name one of sh-1, sh-2' space-agent pull
	run -124 work 'echo partial >result; sleep 100' --name sh-2 --timeout 1s
	same "$(git show space/sh-2:result)" partial
	space-agent rm --force sh-1
}

@test "a submodule and a shallow SHA-256 clone work, and a nested repository is never dropped silently" {
	new_repository "$HOME/library" --object-format=sha256
	git -C "$HOME/library" commit -q --allow-empty -m second
	new_repository "$HOME/outer" --object-format=sha256
	cd "$HOME/outer"
	git submodule -q add --depth 1 "file://$HOME/library" 'the lib'
	git commit -qm 'Add the library' && echo changed >>'the lib/file' && touch 'the lib/.gitignore'
	local index
	index=$(cksum '.git/modules/the lib/index')
	run -0 work 'git submodule status | cut -c 1; cd "the lib"; git log --format=%s; git commit -qam Fix; cd ..; git init -q new; touch new/x'
	like "$output" $'^ \nsecond\n.*git cannot bring new/ into a branch.*space/sh in '"$PWD/the lib:"
	same "$(git rev-parse 'space/sh:the lib')" "$(git -C 'the lib' rev-parse space/sh)"
	same "$(git -C 'the lib' show space/sh:file | xargs)" 'one changed'
	refuses 4 'has new/, which git cannot pull' space-agent rm
	same "$(cksum '.git/modules/the lib/index')" "$index"
	run -0 work 'rm -r new; mv "the lib" moved'
	like "$output" 'git cannot bring moved/ into a branch'
}

@test "a directory that is not a repository works, and stays as it is until the user applies the changes" {
	git init -q "$HOME" # A repository of settings must not take the whole home directory along.
	mkdir "$HOME/it's plain" && cd "$HOME/it's plain"
	echo one >file && echo private >.env && echo '*.o' >.gitignore && touch a.o
	run -0 work 'ls -A | xargs; echo two >>file; printf "\0\1" >binary'
	same "${lines[0]}" '.git .gitignore file'
	same "$(find . -mindepth 1 | wc -l) $(<file)" '4 one'
	eval "${lines[-1]}"
	same "$(xargs <file) $(wc -c <binary)" 'one two 2'
	like "$(work true 2>&1)" 'has made no changes'
	# A file that the user has removed is not in the history of the next attempt.
	rm binary
	same "$(work 'git log --all --format= --name-only' --name next 2>/dev/null | xargs)" '.gitignore file'
}

@test "what git could not safely check out is refused, and leaves nothing in the repository" {
	local before id kind
	work true
	id=$(sandbox_of sh) before=$(find .git -type f | sort)
	# This replaces git in the guest, and so stands for a guest that answers anything.
	guest "$id" 'cd /workspace/project
		commit() { git commit-tree -m x "$1" >/tmp/$2.id; git pack-objects -q --revs --stdout </tmp/$2.id >/tmp/$2.pack; }
		blob=$(git hash-object -w file)
		inner=$(printf "100755 blob $blob\tconfig\n" | git mktree)
		commit "$(printf "040000 tree $inner\t.GIT\n" | git mktree)" dotgit
		commit "$(printf "040000 tree $inner\t..\n" | git mktree)" parent
		tree=$inner
		for _ in 1 2 3 4 5 6; do tree=$(printf "040000 tree $tree\t%0200d\n" $(seq 40) | git mktree); done
		commit $tree bomb
		git commit-tree -m x $inner | tee /tmp/{incomplete,garbage}.id | git pack-objects -q --stdout >/tmp/incomplete.pack
		echo PACK >/tmp/garbage.pack
		echo $blob >/tmp/blob.id; git pack-objects -q --stdout </tmp/blob.id >/tmp/blob.pack
		{ git rev-parse HEAD; echo "$(git rev-parse HEAD) ../main"; } >/tmp/name.id
		echo --upload-pack=x >/tmp/option.id
		printf "#!/bin/sh\nfor last; do :; done\ncase \"\$*\" in *\" list\") cat /tmp/\$(cat /tmp/kind).id;; *) cat /tmp/\$(cat /tmp/kind).pack;; esac\n" |
			sed "1s/sh/dash/" >/bin/fake; chmod +x /bin/fake; ln -sf fake /bin/sh'
	for kind in dotgit:hasDotgit parent:hasDotdot 'bomb:too many files' 'incomplete:did not receive expected object' 'garbage:git refuses' \
		'blob:not a commit' 'name:list of commits is invalid' 'option:list of commits is invalid'; do
		space-fs "$id" write /tmp/kind <<<"${kind%%:*}"
		refuses 1 "stays in the sandbox.*${kind#*:}" space-agent pull
		same "$(find .git -type f | sort)" "$before"
	done
}

@test "the agent has the user's terminal, and outlives it: the same command reconnects" {
	users_start
	cp -a "$HOME"/{project,.config,.gitconfig} "$USERS_DIR/home/member1" && chown -R member1: "$USERS_DIR/home/member1"
	in_terminal() {
		term new-session -d -x 90 -y 30 "$(declare -f exec_as; declare -p USERS_DIR USERS_SOCKET); exec_as member1 bash --norc"
		enter 'cd project; space-agent sh -- "PS1=guest: exec bash --norc"; echo "ended with $?"'
	}
	is_suspended() { [[ $(as member1 space-agent ls -o state) == suspended ]]; }
	in_terminal
	shows '^guest:'
	enter 'kept=in-memory; stty size | tee size'
	shows '^30 90'
	refuses 125 'sh is in use by another space-agent' as member1 space-agent sh project
	same "$(space-agent ls)" ''
	term kill-server
	eventually is_suspended
	same "$(as member1 git -C project show space/sh:size)" '30 90'
	refuses 4 'the agent of sh has not finished' as member1 space-agent rm sh project

	in_terminal
	shows 'still running; reconnecting'
	shows '^guest:'
	enter 'echo "$kept" >variable; exit 4'
	shows '^ended with 4'
	same "$(as member1 git -C project show space/sh:variable)" in-memory
	is_suspended
}

@test "a profile's Dockerfile is built once on the given template, and again when it changes" {
	local dir=$HOME/.config/space/agents/mine
	profile mine '{ command: ["cat", "/greeting"], env: { A: "1" } }'
	printf 'ARG BASE\nFROM $BASE\nCOPY greeting /\n' >"$dir/Dockerfile"
	echo hello >"$dir/greeting"
	mkdir .devcontainer
	printf '\xef\xbb\xbf// A comment\r\n{ "image": "registry.test/a//b", /* "x" */ "features": {"a": {},},\r\n}' >.devcontainer/devcontainer.json
	run -125 space-agent mine </dev/null
	like "$output" 'not applied: features.*building the template agent-mine-[0-9a-f]+ for mine from docker://registry.test/a//b'
	refuses 125 'sead: no such template' space-agent --template sead mine

	run -0 --separate-stderr space-agent --template seed mine </dev/null
	like "$output $stderr" '^hello .*building the template (agent-mine-[0-9a-f]+)'
	local template=${BASH_REMATCH[1]}
	run -0 space-agent --template seed --name second mine </dev/null
	same "$output" $'hello\nspace-agent: second has made no changes'
	refuses 125 'second exists, so its template' space-agent --rebuild --name second mine
	echo 'FROM' >"$dir/Dockerfile"
	run -125 space-agent --template seed --name third --build-arg A=1 mine
	like "$output" "Dockerfile:1: .*cannot build the agent's template"
	space-template rm "$template"
}

@test "what cannot work is refused with its cause, before a sandbox exists" {
	refuses 125 'no such profile .the profiles are claude, codex, gemini, opencode, sh, shell.' space-agent clod
	same "$(space-agent profiles -q | xargs)" 'claude codex gemini opencode sh shell'
	refuses 125 'missing: No such file' space-agent sh missing
	refuses 125 "put the agent's arguments after --" space-agent sh . true
	refuses 125 'does not accept the branch name' work true --name a..b
	refuses 125 'includes your home directory' space-agent sh "$HOME"
	mkdir .env
	refuses 125 'ignores .*/.env; to work on that directory' space-agent sh .env
	refuses 125 'must be run in a work tree' space-agent sh .git
	refuses 125 'claude has no credential; set ANTHROPIC_API_KEY' env -u ANTHROPIC_API_KEY -u CLAUDE_CODE_OAUTH_TOKEN space-agent claude </dev/null
	refuses 3 'has no attempt' space-agent push
	refuses 2 '--cpus cannot be used with ls' space-agent ls --cpus 1
	refuses 125 'no such volume' work true -v missing:/data --disk 9G -e A=1
	profile bad '{ command: ["a"], comand: [] }'
	refuses 125 'bad/profile.json: .*comand' space-agent bad

	echo '*.bin filter=lfs' >.gitattributes && touch model.bin
	refuses 125 'model.bin is stored in Git LFS.*--lfs-pointers' work true
	git checkout -qb side && echo side >file && git commit -qam side && git checkout -q main && echo main >file && git commit -qam main
	run -1 git merge side
	refuses 125 'unresolved conflicts' work true --lfs-pointers
	no_sandboxes
}
