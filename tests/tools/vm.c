/* Sends a supervisor the requests that drive its VMM, so that each driver can be tested whole. */
#include "base/text.h"
#include "cli/tool.h"
#include "sandbox/create.h"
#include "sandbox/names.h"

static int save(int dir, bool all, int to, struct error *err)
{
	autojson struct json *request = supervisor_request("save");

	json_add_bool(request, "all", all);
	return to < 0 ? -1 : supervisor_ask(dir, request, to, err);
}

static int clone_as(const struct store *store, int dir, struct sandbox *sandbox, bool all,
		    const char *name, struct error *err)
{
	autostage struct stage saved = { 0 };

	if (stage_open(&saved, store, NULL, err) < 0 || save(dir, all, saved.dir, err) < 0)
		return -1;
	id_generate(sandbox->id, SANDBOX_ID_PREFIX);
	COPY_INTO(sandbox->name, name);

	autoclose int leash = sandbox_launch(store, sandbox, saved.dir,
					     &(struct supervisor_limits){ START_TIME, GIB }, err);

	return leash;
}

static int act(const struct store *store, char *const *operands, struct error *err)
{
	autosandbox struct sandbox sandbox = { 0 };
	autoclose int dir = sandbox_open(store, operands[1], &sandbox, err);
	autojson struct json *request = supervisor_request(operands[0]);

	if (dir < 0)
		return -1;
	if (!operands[2])
		return supervisor_ask(dir, request, -1, err);
	if (starts_with(operands[0], "clone"))
		return clone_as(store, dir, &sandbox, same(operands[0], "clone-all"), operands[2],
				err);

	autoclose int to = dir_open(AT_FDCWD, operands[2], err);

	return save(dir, false, to, err);
}

int main(int argc, char **argv)
{
	const struct tool tool = {
		.name = "vm",
		.operands =
			"pause|resume SANDBOX, save SANDBOX DIR, or clone|clone-all SANDBOX NAME",
		.summary = "Drive a sandbox's VMM.",
		.example = "vm clone parent child",
		.least = 2,
		.most = 3,
	};
	char **operands = tool_start(&tool, argc, argv);
	autostore struct store store = { 0 };
	struct error err;

	return store_open(&store, NULL, &err) < 0 || act(&store, operands, &err) < 0
		       ? tool_report(&err)
		       : 0;
}
