#include "ignored_settings.h"

#include <string.h>

#include "base/buf.h"
#include "base/warning.h"

void ignored_add(struct list *ignored, const char *name)
{
	if (!list_has(ignored, name))
		list_add(ignored, name);
}

static bool starts_entrypoint(const struct store *store, const char *name)
{
	struct error err;
	autoclose int dir = template_open(store, name, &err);
	autojson struct json *defaults = dir < 0 ? NULL : template_defaults(dir, &err);

	return json_true(json_get(defaults, "startup"), "entrypoint");
}

void ignored_report(const struct job *job, const char *subject, struct list *ignored)
{
	autofree char *name = copy_bytes(job->operands[0], strcspn(job->operands[0], ":"));
	autobuf struct buf text = { 0 };

	if (starts_entrypoint(&job->store, name)) {
		list_remove(ignored, "CMD");
		list_remove(ignored, "ENTRYPOINT");
	}
	for (size_t i = 0; i < ignored->count; i++)
		buf_printf(&text, "%s%s", i ? ", " : "", ignored->items[i]);
	if (list_has(ignored, "CMD") || list_has(ignored, "ENTRYPOINT"))
		buf_printf(&text,
			   "; to have that program running in every sandbox, run "
			   "'space-template set %s --entrypoint'",
			   name);
	if (ignored->count)
		warning_report(REASON_SETTING_IGNORED,
			       "%s: these have no effect on the template: %s", subject,
			       buf_string(&text));
}
