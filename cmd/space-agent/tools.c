#include "tools.h"

#include <signal.h>

void ignore_hangup(void)
{
	signal(SIGHUP, SIG_IGN);
}

int tool_run(const char *const *argv, const struct buf *input, struct buf *output,
	     struct error *err)
{
	autobuf struct buf unused = { 0 };

	return sibling_run(argv,
			   &(struct child_options){ .input = input, .prepare = ignore_hangup },
			   output ? output : &unused, err);
}

struct json *tool_list(const char *const *argv, struct error *err)
{
	autobuf struct buf output = { 0 };

	if (tool_run(argv, NULL, &output, err) < 0)
		return NULL;

	struct json *rows = json_new(JSON_ARRAY);

	for (struct json *row; (row = json_next_line(&output));)
		json_add(rows, NULL, row);
	return rows;
}

void add_option(struct list *argv, const char *option, const char *value)
{
	if (value)
		list_adopt(argv, format_string("%s=%s", option, value));
}

void add_options(struct list *argv, const char *option, const struct list *values)
{
	items_each(value, values->items, values->count)
		add_option(argv, option, *value);
}
