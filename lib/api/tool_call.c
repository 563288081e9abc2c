#include "api/tool_call.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "base/warning.h"
#include "guest/protocol.h"
#include "jail/cpu_share.h"
#include "record/record.h"
#include "store/settings.h"
#include "volume/volume.h"

#define LAST_ERRNO 133
#define USER_OPTIONS "user home override"

/*
 * Every command that an API client can cause to run. A form's `options` are the long options that a
 * call may add. Its `words` are the tool, the fixed options and the operands, with these
 * placeholders:
 *
 *   S     the call's sandbox
 *   V     the call's volume
 *   F     the same, as the operand of space-fs
 *   C     a command ID
 *   N     a name or a number
 *   P     a path in the guest, or any other text that the tool checks
 *   P...  any number of such paths
 *
 * All but S, V and F are filled from the call's `operands`, in order.
 */
static const struct form {
	const char *name, *words, *options;
	enum call_kind nature;
} forms[] = {
	{ "create", "create --spec=-", "", CALL_CREATING },
	{ "fork", "fork --spec=- S", "count name", CALL_MUTATING },
	{ "set", "set --spec=- S", "", CALL_MUTATING },
	{ "rm", "rm S", "", CALL_MUTATING },
	{ "pause", "pause S", "", CALL_MUTATING },
	{ "suspend", "suspend S", "", CALL_MUTATING },
	{ "stop", "stop S", "now", CALL_MUTATING },
	{ "wake", "wake S", "warm cold", CALL_MUTATING },
	{ "checkpoint", "checkpoint S", "", CALL_MUTATING },
	{ "checkpoint-as", "checkpoint S N", "", CALL_MUTATING },
	{ "checkpoint-rm", "checkpoint --delete S", "", CALL_MUTATING },
	{ "checkpoints", "checkpoint --list S", "", CALL_SHORT },
	{ "rollback", "rollback S", "no-wake", CALL_MUTATING },
	{ "ls", "ls", "", CALL_SHORT },
	{ "fleet-ls", "fleet rows", "", CALL_SHORT },
	{ "fleet-ls-all", "fleet rows all", "", CALL_SHORT },
	{ "inspect", "inspect S", "", CALL_SHORT },
	{ "stats", "stats S", "", CALL_SHORT },
	{ "all-stats", "stats", "", CALL_SHORT },
	{ "stream", "stream S", "", CALL_STREAMING },
	{ "ps", "ps S", "", CALL_SHORT },
	{ "kill", "kill S C", "signal", CALL_SHORT },
	{ "port", "port S N", "", CALL_STREAMING },
	{ "link", "port --url S N", "expires", CALL_SHORT },
	{ "mcp", "mcp N",
	  "allow deny no-intercept secret label volume cpus memory disk idle ttl timeout "
	  "max-timeout max-output max-sandboxes",
	  CALL_STREAMING },
	{ "read", "fs S read P", USER_OPTIONS " describe offset length", CALL_STREAMING },
	{ "write", "fs S write P",
	  USER_OPTIONS " describe size append parents chunked xattr drop-xattrs", CALL_SHORT },
	{ "stat", "fs S stat P", USER_OPTIONS " describe follow-link", CALL_SHORT },
	{ "list", "fs S ls P", USER_OPTIONS " describe depth limit", CALL_SHORT },
	{ "mkdir", "fs S mkdir P", USER_OPTIONS " describe parents new", CALL_SHORT },
	{ "remove", "fs S rm P", USER_OPTIONS " recursive", CALL_SHORT },
	{ "rename", "fs S mv P P", USER_OPTIONS " describe parents", CALL_SHORT },
	{ "watch", "fs S watch P", USER_OPTIONS " describe recursive entries local",
	  CALL_STREAMING },
	{ "watch-start", "fs S watch-start P", USER_OPTIONS " recursive entries local",
	  CALL_SHORT },
	{ "watch-read", "fs S watch-read N", "describe", CALL_SHORT },
	{ "watch-stop", "fs S watch-stop N", "", CALL_SHORT },
	{ "track", "fs S track P...", "user include exclude no-default-excludes", CALL_SHORT },
	{ "untrack", "fs S untrack", "user", CALL_SHORT },
	{ "changes", "fs S changes", "user since cursor", CALL_SHORT },
	{ "policy", "net show S", "", CALL_SHORT },
	{ "egress", "net log S", "", CALL_STREAMING },
	{ "audit", "audit", "since sandbox secret", CALL_STREAMING },
	{ "events", "events --follow", "cursor", CALL_STREAMING },
	{ "event-totals", "events --totals", "", CALL_SHORT },
	{ "scopes", "scope ls", "", CALL_SHORT },
	{ "secrets", "secret ls", "", CALL_SHORT },
	{ "secret-set", "secret set N",
	  "host header format basic query method path inherit rate expires unbound metadata new",
	  CALL_SHORT },
	{ "secret-rm", "secret rm N", "", CALL_SHORT },
	{ "commit", "template --private --keep-policy commit S N", "live", CALL_SHORT },
	{ "templates", "template ls", "", CALL_SHORT },
	{ "template-find", "builder find P", "", CALL_SHORT },
	{ "template-list", "builder ls", "", CALL_SHORT },
	{ "template-show", "builder show P", "", CALL_SHORT },
	{ "template-tag", "builder tag P", "", CALL_SHORT },
	{ "template-untag", "builder untag P", "", CALL_SHORT },
	{ "template-rm", "builder rm P", "", CALL_SHORT },
	{ "build-create", "builder create P", "", CALL_SHORT },
	{ "build-start", "builder start N", "", CALL_SHORT },
	{ "build-log", "builder log N", "", CALL_SHORT },
	{ "build-upload", "builder upload N", "", CALL_SHORT },
	{ "build-uploaded", "builder uploaded N", "", CALL_SHORT },
	{ "volumes", "volume ls", "", CALL_SHORT },
	{ "volume-create", "volume create N", "size owner", CALL_SHORT },
	{ "volume-named", "volume show N", "", CALL_SHORT },
	{ "volume-show", "volume show V", "", CALL_SHORT },
	{ "volume-resize", "volume resize V", "size", CALL_SHORT },
	{ "volume-rm", "volume rm V", "", CALL_SHORT },
	{ "volume-read", "fs F read P", "describe", CALL_STREAMING },
	{ "volume-write", "fs F write P", "user describe parents new mode chunked", CALL_SHORT },
	{ "volume-stat", "fs F stat P", "describe", CALL_SHORT },
	{ "volume-list", "fs F ls P", "describe depth", CALL_SHORT },
	{ "volume-mkdir", "fs F mkdir P", "user describe parents mode", CALL_SHORT },
	{ "volume-set", "fs F set P", "describe uid gid mode", CALL_SHORT },
	{ "volume-remove", "fs F rm P", "recursive", CALL_SHORT },
};

static const struct form *form_of(const struct json *call)
{
	for (const struct form *form = forms; form < forms + COUNT(forms); form++)
		if (same(form->name, json_string(call, "form", "")))
			return form;
	return NULL;
}

enum call_kind tool_call_kind(const struct json *call)
{
	return form_of(call) ? form_of(call)->nature : CALL_SHORT;
}

bool tool_call_only_reads(const struct json *call)
{
	static const char *const names[] = {
		"all-stats",	 "audit",	  "build-log", "checkpoints",
		"egress",	 "event-totals",  "events",    "scopes",
		"fleet-ls",	 "fleet-ls-all",  "inspect",   "ls",
		"policy",	 "secrets",	  "stats",     "template-find",
		"template-list", "template-show", "templates", "volume-named",
		"volume-show",	 "volumes",
	};

	items_each(name, &names[0], COUNT(names))
		if (same(*name, json_string(call, "form", "")))
			return true;
	return false;
}

static bool is_name(const char *text)
{
	return consists_of(text, ALPHANUMERICS "._-:", 255) && *text != '-';
}

static bool add_options(const struct form *form, const struct json *call, struct list *argv)
{
	autolist struct list known = { 0 };

	list_split(&known, form->options, " ");
	json_each(option, json_get(call, "options")) {
		const char *text = option->type == JSON_STRING ? option->text : "";
		autofree char *name = copy_bytes(text, strcspn(text, "="));

		if (!list_has(&known, name))
			return false;
		/*
		 * Without '=', an option that takes a value would consume the next word. The --json
		 * that follows is a harmless word to consume.
		 */
		list_adopt(argv, format_string("--%s", text));
		if (!strchr(text, '='))
			list_add(argv, "--json");
	}
	return true;
}

static bool add_sandbox(const struct json *call, struct list *argv)
{
	const char *id = json_string(call, "sandbox", "");
	const char *checkpoint = json_string(call, "checkpoint", NULL);

	list_adopt(argv, checkpoint ? format_string("%s@%s", id, checkpoint) : copy_string(id));
	return id_valid(id, SANDBOX_ID_PREFIX) && (!checkpoint || is_name(checkpoint));
}

static bool add_volume(const struct json *call, const char *prefix, struct list *argv)
{
	const char *id = json_string(call, "volume", "");

	list_adopt(argv, format_string("%s%s", prefix, id));
	return id_valid(id, "");
}

static bool add_operand(char kind, const struct json **next, struct list *argv)
{
	const struct json *operand = *next;

	if (!operand || operand->type != JSON_STRING)
		return false;
	*next = operand->next;
	list_add(argv, operand->text);
	return kind == 'C'   ? id_valid(operand->text, COMMAND_ID_PREFIX)
	       : kind == 'N' ? is_name(operand->text)
			     : *operand->text != '\0';
}

int tool_call_argv(const struct json *call, struct list *argv, struct error *err)
{
	const struct form *form = form_of(call);
	const struct json *next = json_first(json_get(call, "operands"));
	autolist struct list words = { 0 };

	if (!form)
		return fail(err, STATUS_INVALID, "the tool call has an unknown form");
	list_split(&words, form->words, " ");

	char *const *word = words.items;

	list_adopt(argv, format_string("space-%s", *word++));
	list_add(argv, "--json");
	while (*word && **word == '-')
		list_add(argv, *word++);

	bool valid = add_options(form, call, argv);

	for (list_add(argv, "--"); valid && *word; word++) {
		if (same(*word, "S"))
			valid = add_sandbox(call, argv);
		else if (same(*word, "V") || same(*word, "F"))
			valid = add_volume(call, **word == 'F' ? VOLUME_PREFIX : "", argv);
		else if (same(*word, "P..."))
			while (valid && next)
				valid = add_operand('P', &next, argv);
		else if (!(*word)[1])
			valid = add_operand(**word, &next, argv);
		else
			list_add(argv, *word);
	}
	return valid && !next
		       ? 0
		       : fail(err, STATUS_INVALID, "the request has an invalid name, ID or path");
}

static int open_input(const struct json *input, struct error *err)
{
	CLEANUP(buf_wipe) struct buf text = { 0 };

	if (input->type == JSON_STRING)
		buf_add_string(&text, input->text);
	else
		json_write(&text, input);
	return memfd_from_buf(&text, err);
}

void tool_environment(const struct store *store, const struct api_caller *caller,
		      struct list *environment)
{
	autofree char *etc = settings_dir();

	list_add(environment, "PATH=" DEFAULT_PATH);
	list_adopt(environment, format_string("SPACE_ROOT=%s", store->path));
	list_adopt(environment, format_string("SPACE_ETC=%s", etc));
	list_adopt(environment, format_string("SPACE_SCOPE=%s", scope_text(&caller->scope)));
	list_adopt(environment, format_string("SPACE_ACTOR=%s", caller->actor));
}

static void add_wake_variable(const struct json *call, struct list *environment)
{
	if (!json_true(call, "wake"))
		list_add(environment, "SPACE_WAKE=no");
	else if (json_true(call, "warm"))
		list_add(environment, "SPACE_WAKE=warm");
}

int tool_process_start(struct tool_process *process, const struct store *store,
		       const struct api_caller *caller, const struct json *call, int stream,
		       int lock, struct error *err)
{
	const struct json *given = json_get(call, "input");
	autoclose int input = given ? open_input(given, err) : -1;
	autoclose int errors = memfd_create("stderr", MFD_CLOEXEC);
	autolist struct list environment = { 0 };
	autolist struct list argv = { 0 };

	if ((given && input < 0) || tool_call_argv(call, &argv, err) < 0)
		return -1;
	tool_environment(store, caller, &environment);
	add_wake_variable(call, &environment);

	autofree char *relative = format_string(
		"%s/%s", same(argv.items[0], "space-builder") ? "libexec/space" : "bin",
		argv.items[0]);
	autofree char *program = installed_path(relative);
	const pid_t parent = getpid(),
		    child = errors < 0 ? -1
				       : cpu_share_fork(store->cgroup, caller->scope.path,
							CPU_SHARE_TOOLS, NULL);

	if (child == 0) {
		setsid();
		process_reset_signals();
		if (tool_call_kind(call) == CALL_STREAMING &&
		    (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent))
			_exit(STATUS_FAILED);
		if (process_arrange_fds(
			    (const int[]){ given ? input : stream, stream, errors, lock },
			    lock < 0 ? 3 : 4) == 0)
			execve(program, argv.items, environment.items);
		_exit(STATUS_FAILED);
	}
	if (child < 0)
		return fail_try_later(err, "cannot start %s: %s", argv.items[0], strerror(errno));
	*process = (struct tool_process){ child, take_fd(&errors), tool_call_kind(call), store,
					  caller->scope };
	return 0;
}

static void forward_warning(const struct json *line, struct json *warnings)
{
	const enum reason reason = reason_from_name(json_string(line, "reason", NULL));

	if (!warnings)
		warning_report(reason, "%s", json_string(line, "message", ""));
	else if (reason)
		json_add(warnings, NULL,
			 OBJECT({ "reason", json_copy_field(line, "reason") },
				{ "message", json_copy_field(line, "message") }));
}

int tool_process_finish_collecting(struct tool_process *process, bool terminate,
				   struct json *warnings, struct error *err)
{
	autoclose int errors = process->stderr_fd;
	autobuf struct buf text = { 0 };
	int status = 0;

	if (terminate)
		kill(process->pid, SIGTERM);
	waitpid(process->pid, &status, 0);
	cpu_share_prune(process->store->cgroup, process->scope.path);
	*process = (struct tool_process){ 0 };
	if (status != 0) {
		autofree char *how = describe_wait_status(status);

		error_set(err, STATUS_FAILED, "the tool %s", how);
	}
	lseek(errors, 0, SEEK_SET);
	fd_read(errors, MIB, &text, NULL);
	for (struct json *line; (line = json_next_line(&text)); json_free(&line)) {
		if (same(json_string(line, "code", ""), "warning"))
			forward_warning(line, warnings);
		else if (status != 0)
			error_from_json(line, err);
	}
	return status == 0 ? 0 : -1;
}

int tool_process_finish(struct tool_process *process, bool terminate, struct error *err)
{
	return tool_process_finish_collecting(process, terminate, NULL, err);
}

struct json *error_to_json(const struct error *err)
{
	return OBJECT({ "code", json_of_string(status_name(err->status)) },
		      { "message", json_of_string(err->text) },
		      { "cause", json_of_string(err->cause ? strerrorname_np(err->cause) : NULL) },
		      { "reason", json_of_string(reason_name(err->reason)) });
}

int error_from_json(const struct json *object, struct error *err)
{
	const char *code = json_string(object, "code", ""),
		   *cause = json_string(object, "cause", "");
	enum status status = STATUS_FAILED;

	while (status <= STATUS_NO_COMMAND && !same(status_name(status), code))
		status++;
	error_set(err, status <= STATUS_NO_COMMAND ? status : STATUS_FAILED, "%s",
		  json_string(object, "message", ""));
	for (int number = 1; number <= LAST_ERRNO; number++)
		if (same_or_null(strerrorname_np(number), cause))
			error_set_cause(err, number);
	error_set_reason(err, reason_from_name(json_string(object, "reason", NULL)));
	return -1;
}
