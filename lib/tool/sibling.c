#include "tool/sibling.h"

#include "api/tool_call.h"
#include "base/process.h"
#include "base/text.h"
#include "base/warning.h"

char *sibling_path(const char *name)
{
	autofree char *relative = format_string("bin/%s", name);

	return installed_path(relative);
}

int sibling_run(const char *const *argv, const struct child_options *options, struct buf *output,
		struct error *err)
{
	autolist struct list command = { 0 };
	autobuf struct buf messages = { 0 };
	struct child_options with_messages = options ? *options : (struct child_options){ 0 };

	list_adopt(&command, sibling_path(argv[0]));
	list_add(&command, "--json");
	list_extend(&command, argv + 1);
	with_messages.messages = &messages;

	const int result =
		child_run((const char *const *)command.items, &with_messages, output, err);

	for (struct json *line; (line = json_next_line(&messages)); json_free(&line)) {
		const char *code = json_string(line, "code", "");

		if (same(code, "warning"))
			warning_report(reason_from_name(json_string(line, "reason", NULL)), "%s",
				       json_string(line, "message", ""));
		else if (result < 0 && json_get(line, "tool") && !same(code, "progress"))
			error_from_json(line, err);
	}
	return result;
}

struct json *sibling_query(const char *const *argv, struct error *err)
{
	autobuf struct buf output = { 0 };

	return sibling_run(argv, NULL, &output, err) < 0
		       ? NULL
		       : json_parse(buf_string(&output), output.size, err);
}
