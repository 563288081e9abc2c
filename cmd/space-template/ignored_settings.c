#include "ignored_settings.h"

#include "base/buf.h"
#include "base/warning.h"

void ignored_add(struct list *ignored, const char *name)
{
	if (!list_has(ignored, name))
		list_add(ignored, name);
}

void ignored_report(const char *subject, const struct list *ignored)
{
	const bool has_program = list_has(ignored, "CMD") || list_has(ignored, "ENTRYPOINT");
	autobuf struct buf names = { 0 };

	for (size_t i = 0; i < ignored->count; i++)
		buf_printf(&names, "%s%s", i ? ", " : "", ignored->items[i]);
	if (ignored->count)
		warning_report(
			REASON_SETTING_IGNORED, "%s: these have no effect on the template: %s%s",
			subject, buf_string(&names),
			has_program ? "; a sandbox starts no program by itself, so use space-exec"
				    : "");
}
