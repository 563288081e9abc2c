#include "request.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"
#include "cli/key_value.h"
#include "remote/user.h"

#define MAX_TIMEOUT (SECONDS(86400) * 3650)

static const struct field {
	const char *name;
	enum json_type type;
	const char *expected;
} request_fields[] = {
	{ "id", JSON_STRING, "a string" },
	{ "pid", JSON_NUMBER, "a whole number" },
	{ "tag", JSON_STRING, "a string" },
	{ "argv", JSON_ARRAY, "an array of strings" },
	{ "env", JSON_OBJECT, "an object of strings" },
	{ "user", JSON_STRING, "a string" },
	{ "workdir", JSON_STRING, "a string" },
	{ "timeout_ms", JSON_NUMBER, "a whole number" },
	{ "input", JSON_BOOL, "true or false" },
	{ "terminal", JSON_OBJECT, "an object" },
	{ "after", JSON_NUMBER, "a whole number" },
	{ "output", JSON_STRING, "a string" },
	{ "feed", JSON_BOOL, "true or false" },
	{ "share", JSON_BOOL, "true or false" },
};

void request_free(struct request *request)
{
	json_free(&request->line);
	list_free(&request->argv);
	list_free(&request->options.env);
}

int terminal_size_read(const struct json *object, uint64_t *rows, uint64_t *columns,
		       struct error *err)
{
	*rows = json_number(object, "rows", 0);
	*columns = json_number(object, "cols", 0);
	if (!*rows || !*columns || *rows > UINT16_MAX || *columns > UINT16_MAX)
		return fail(err, STATUS_INVALID, "cols and rows must be from 1 to %d", UINT16_MAX);
	return 0;
}

static bool has_type(const struct json *line, const struct json *value, enum json_type type)
{
	if (value->type != type)
		return value->type == JSON_NULL;
	if (type == JSON_NUMBER)
		return json_number(line, value->key, UINT64_MAX) != UINT64_MAX;
	json_each(item, value)
		if (item->type != JSON_STRING && !same(value->key, "terminal"))
			return false;
	return true;
}

static int check_fields(const struct json *line, struct error *err)
{
	json_each(value, line) {
		const struct field *field = request_fields;

		while (field < request_fields + COUNT(request_fields) &&
		       !same(field->name, value->key))
			field++;
		if (field == request_fields + COUNT(request_fields))
			return fail(err, STATUS_INVALID, "unknown field '%.40s'", value->key);
		if (!has_type(line, value, field->type))
			return fail(err, STATUS_INVALID, "%s must be %s", field->name,
				    field->expected);
	}
	return 0;
}

static const struct json *get_non_null(const struct json *line, const char *key)
{
	const struct json *value = json_get(line, key);

	return value && value->type != JSON_NULL ? value : NULL;
}

static int read_command(struct request *request, struct error *err)
{
	const struct json *line = request->line;
	const char *id = json_string(line, "id", NULL);

	json_list(line, "argv", &request->argv);
	if (get_non_null(line, "argv") && !request->argv.count)
		return fail(err, STATUS_INVALID, "argv is empty");
	request->pid = json_number(line, "pid", 0);
	request->tag = json_string(line, "tag", NULL);
	if (request->tag && (!*request->tag || strlen(request->tag) > MAX_COMMAND_TAG))
		return fail(err, STATUS_INVALID, "tag must be 1 to %d bytes long", MAX_COMMAND_TAG);
	if (request->argv.count ? get_non_null(line, "pid") != NULL
				: !!id + !!get_non_null(line, "pid") + !!request->tag != 1)
		return fail(err, STATUS_INVALID,
			    "expected argv without pid, or exactly one of id, pid and tag");
	if (id && !id_valid(id, COMMAND_ID_PREFIX))
		return fail(err, STATUS_INVALID, "'%.60s' is not a command ID", id);
	if (id)
		COPY_INTO(request->id, id);
	else if (request->argv.count)
		id_generate(request->id, COMMAND_ID_PREFIX);
	return 0;
}

static int read_options(struct request *request, struct error *err)
{
	const struct json *line = request->line, *terminal = get_non_null(line, "terminal");
	struct exec_options *options = &request->options;

	options->user = json_string(line, "user", NULL);
	options->workdir = json_string(line, "workdir", NULL);
	options->timeout_ms = json_number(line, "timeout_ms", 0);
	request->after = json_number(line, "after", 0);
	request->flags = COMMAND_RESUMABLE | (terminal ? COMMAND_TERMINAL : 0) |
			 (json_true(line, "input") ? 0 : COMMAND_NO_INPUT) |
			 (json_true(line, "feed") ? COMMAND_OWN_INPUT : 0) |
			 (json_true(line, "share") ? COMMAND_SHARE_INPUT : 0);
	if (options->timeout_ms > MAX_TIMEOUT)
		return fail(err, STATUS_INVALID, "timeout_ms is more than 3650 days");
	json_each(variable, json_get(line, "env"))
		if (env_var_check(variable->key, variable->text, err) < 0)
			return fail_context(err, "env");
	json_pairs(line, "env", &options->env);
	if (options->env.count > MAX_ENV)
		return fail(err, STATUS_INVALID, "env has more than %d variables", MAX_ENV);
	return terminal ? terminal_size_read(terminal, &request->rows, &request->columns, err) : 0;
}

static int read_output(struct request *request, struct error *err)
{
	const char *output = json_string(request->line, "output", NULL);

	if (!output)
		return 0;
	if (get_non_null(request->line, "after") || !(same(output, "new") || same(output, "none")))
		return fail(err, STATUS_INVALID,
			    "output must be 'new' or 'none', and cannot be used with 'after'");
	request->flags |= COMMAND_NEW_OUTPUT | (same(output, "none") ? COMMAND_NO_OUTPUT : 0);
	return 0;
}

int request_read(struct line_reader *reader, struct request *request, struct error *err)
{
	int found;

	user_input();
	while (!(found = line_reader_next(reader, JSON_MAX_SIZE, &request->line, err))) {
		if (reader->ended)
			return fail(err, STATUS_INVALID, "standard input ended without a request");
		wait_fd(STDIN_FILENO, POLLIN, -1, NEVER);
		line_reader_fill(reader);
	}
	if (found < 0 || check_fields(request->line, err) < 0 || read_command(request, err) < 0 ||
	    read_options(request, err) < 0 || read_output(request, err) < 0)
		return fail_context(err, "invalid request");
	return 0;
}
