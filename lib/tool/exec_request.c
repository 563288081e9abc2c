#include "tool/exec_request.h"

#include <string.h>

#include "api/annotations.h"
#include "remote/user.h"
#include "vault/secret.h"

/* Programs that are written for E2B look for these. */
static void add_e2b_variables(const struct sandbox *sandbox, struct list *env)
{
	autojson struct json *annotations = annotations_parse(sandbox->annotations);
	const char *template = json_string(json_get(annotations, E2B_ANNOTATION), "template", NULL);

	if (!template)
		return;
	list_add(env, "E2B_SANDBOX=true");
	list_adopt(env,
		   format_string("E2B_SANDBOX_ID=%s", sandbox->id + strlen(SANDBOX_ID_PREFIX)));
	list_adopt(env, format_string("E2B_TEMPLATE_ID=%s", template));
}

void exec_sandbox_environment(const struct sandbox *sandbox, struct list *env)
{
	list_adopt(env, format_string("SPACE_SANDBOX_ID=%s", sandbox->id));
	add_e2b_variables(sandbox, env);
	list_append(env, &sandbox->env);
	items_each(secret, sandbox->secrets.items, sandbox->secrets.count)
		list_adopt(env, format_string("%1$s=" SECRET_PLACEHOLDER_PREFIX "%1$s", *secret));
}

static void add_environment(struct buf *out, const struct sandbox *sandbox,
			    const struct exec_options *options, bool terminal)
{
	autolist struct list env = { 0 };
	const char *term = user_getenv("TERM");

	if (terminal)
		list_adopt(&env, format_string("TERM=%s", term && *term ? term : "xterm"));
	exec_sandbox_environment(sandbox, &env);
	/* If a name occurs twice, the agent uses the later value. */
	field_add_list(out, FIELD_ENV, &env);
	field_add_list(out, FIELD_ENV, &options->env);
}

void exec_request_add_fields(struct buf *out, const struct sandbox *sandbox,
			     const struct exec_options *options, bool terminal, char *const *argv)
{
	field_add_number(out, FIELD_TIMEOUT, options->timeout_ms);
	guest_call_add_user(out, sandbox, options->user, true, options->workdir);
	add_environment(out, sandbox, options, terminal);
	while (*argv)
		field_add_string(out, FIELD_ARG, *argv++);
}

int exec_request_end(struct buf *out, size_t frame_start, struct error *err)
{
	frame_end(out, frame_start);
	if (out->size - frame_start > MAX_REQUEST)
		return fail(err, STATUS_CANNOT_RUN,
			    "the arguments and environment variables exceed the limit of %s",
			    format_size(MAX_REQUEST).text);
	return 0;
}

int exec_request_audit(const struct store *store, const struct sandbox *sandbox, const char *id,
		       char *const *argv, struct error *err)
{
	if (!argv)
		return sandbox_audit(store, sandbox, "sandbox.attach", id, err);

	/* Only the program's name is logged, because arguments often hold credentials. */
	autofree char *detail = format_string("%s %s", id, *argv ? *argv : "(shell)");

	return sandbox_audit(store, sandbox, "sandbox.exec", detail, err);
}

void exec_outcome_to_json(struct json *report, const char *id, const struct command_result *outcome)
{
	json_add_string(report, "reason", exit_kind_names[outcome->exit_kind]);
	json_add_number(report, "status", (uint64_t)outcome->status);
	if (outcome->signal)
		json_add_number(report, "signal", (uint64_t)outcome->signal);
	else
		json_add_optional(report, "signal", NULL);
	json_add_string(report, "id", id);
	json_add_seconds(report, "wall_seconds", outcome->wall_us);
	json_add_seconds(report, "cpu_seconds", outcome->cpu_us);
	json_add_number(report, "peak_memory_bytes", outcome->peak_bytes);
}
