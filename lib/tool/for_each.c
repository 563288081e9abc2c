#include "tool/for_each.h"

#include <string.h>

#include "base/text.h"
#include "cli/cli.h"
#include "record/names.h"
#include "remote/user.h"
#include "sandbox/volume_access.h"

static int read_references(struct list *references, struct error *err)
{
	autobuf struct buf input = { 0 };
	autolist struct list lines = { 0 };

	if (fd_read(user_input(), 16 * MIB, &input, err) < 0 || text_lines(&input, &lines, err) < 0)
		return fail_context(err, "standard input");
	/*
	 * Use only the first column: in a row from space-ls, the other columns could name other
	 * sandboxes.
	 */
	for (size_t i = 0; i < lines.count; i++)
		if (*lines.items[i] && *lines.items[i] != '#')
			list_adopt(references,
				   copy_bytes(lines.items[i], strcspn(lines.items[i], "\t")));
	return 0;
}

static int act_on_sandbox(const struct store *store, const char *reference, sandbox_action *action,
			  void *context, struct error *err)
{
	char id[ID_SIZE];
	autoclose int dir = sandbox_find(store, reference, id, err);

	if (dir < 0)
		return -1;
	return action(&(struct sandbox_ref){ store, dir, id }, context, err) < 0
		       ? fail_context(err, "%s", reference)
		       : 0;
}

/* Null OPERANDS select all sandboxes. */
static int visit(char *const *operands, bool ignore_missing, sandbox_action *action, void *context)
{
	autostore struct store store = { 0 };
	autolist struct list references = { 0 };
	struct error err;
	int status = 0;

	if (store_open(&store, NULL, &err) < 0 ||
	    (!operands && sandbox_list(&store, &references, &err) < 0))
		cli_die(&err);
	for (; operands && *operands; operands++) {
		if (!same(*operands, "-"))
			list_add(&references, *operands);
		else if (read_references(&references, &err) < 0)
			return cli_report_error(&err);
	}
	for (size_t i = 0; i < references.count; i++) {
		if (act_on_sandbox(&store, references.items[i], action, context, &err) == 0 ||
		    (ignore_missing && err.status == STATUS_NOT_FOUND))
			continue;

		const int failure = cli_report_error(&err);

		status = status ? status : failure;
	}
	return status;
}

int for_each_sandbox(char *const *operands, bool ignore_missing, sandbox_action *action,
		     void *context)
{
	return visit(operands, ignore_missing, action, context);
}

int for_one_sandbox(const char *operand, sandbox_action *action, void *context)
{
	autostore struct store store = { 0 };
	struct error err;

	return store_open(&store, NULL, &err) < 0 ||
			       act_on_sandbox(&store, operand, action, context, &err) < 0
		       ? cli_report_error(&err)
		       : 0;
}

int for_one_volume(const char *reference, bool writes, struct attachment *attachment,
		   sandbox_action *action, void *context)
{
	autostore struct store store = { 0 };
	autovolumeaccess struct volume_access access = VOLUME_ACCESS_INIT;
	struct error err, ending;

	if (store_open(&store, NULL, &err) < 0 ||
	    volume_access_begin(&access, &store, reference, writes, &err) < 0)
		return cli_report_error(&err);
	*attachment = access.attachment;

	const int result = action(&access.sandbox, context, &err);

	if (volume_access_end(&access, result < 0 ? &ending : &err) == 0 && result == 0)
		return 0;
	error_prefix(&err, VOLUME_PREFIX "%s", reference);
	return cli_report_error(&err);
}

int for_all_sandboxes(sandbox_action *action, void *context)
{
	return visit(NULL, true, action, context);
}

const char *split_checkpoint(char *operand)
{
	char *at = strchr(operand, '@');

	if (at)
		*at++ = '\0';
	return at;
}
