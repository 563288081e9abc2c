/* space-logs: prints the guest's console and the supervisor's log. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "cli/cli.h"
#include "layout/layout.h"
#include "sandbox/removed_logs.h"

static void print_line(const char *source, const char *bytes, size_t size)
{
	autobuf struct buf text = { 0 };

	/*
	 * The guest controls the console log, so escape anything that a terminal would interpret.
	 */
	text_escape(&text, bytes, size - (size && bytes[size - 1] == '\r'));
	if (cli_wants_json()) {
		autojson struct json *object = json_new(JSON_OBJECT);

		json_add_string(object, "source", source);
		json_add_string(object, "text", buf_string(&text));
		cli_print_json(object);
	} else {
		printf("%s: %s\n", source, buf_string(&text));
	}
}

static int print_log(int dir, const char *source, struct error *err)
{
	static const char *const parts[] = { LOG_SUFFIX OLDER_LOG_SUFFIX, LOG_SUFFIX };
	autobuf struct buf log = { 0 };

	for (size_t i = 0; i < COUNT(parts); i++) {
		autofree char *name = format_string("%s%s", source, parts[i]);

		if (file_read(dir, name, 16 * MIB, &log, err) < 0 && err->cause != ENOENT)
			return -1;
	}
	while (log.size) {
		const char *end = memchr(log.data, '\n', log.size);
		const size_t size = end ? (size_t)(end - log.data) : log.size;

		print_line(source, log.data, size);
		buf_consume(&log, size + (end != NULL));
	}
	return 0;
}

int main(int argc, char **argv)
{
	const struct cli_tool tool = {
		.name = "space-logs",
		.operands = "SANDBOX",
		.summary = "Print a sandbox's serial console log, followed by its supervisor log.",
		.example = "space-logs build | grep ^supervisor:",
		.min_operands = 1,
		.max_operands = 1,
	};
	const char *reference = *cli_parse(&tool, argc, argv);
	autostore struct store store = { 0 };
	struct error err;
	autoclose int dir =
		store_open(&store, NULL, &err) < 0 ? -1 : logs_find(&store, reference, &err);

	if (dir < 0 || print_log(dir, CONSOLE_LOG_PREFIX, &err) < 0 ||
	    print_log(dir, SUPERVISOR_LOG_PREFIX, &err) < 0)
		return cli_report_error(&err);
	return cli_finish(0);
}
