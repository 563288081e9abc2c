/*
 * Checks that the default template exists, and that the template release behind each tag is usable.
 */
#include "doctor.h"
#include "store/template.h"

#define CHECK "template"

static int check_template(struct doctor *doctor, const struct store *store, const char *reference,
			  struct error *err)
{
	autorelease struct template_release release = { 0 };
	struct vm_assets assets;

	if (template_find(store, reference, &release, err) < 0)
		return err->status == STATUS_NOT_FOUND ? 0 : -1;

	const struct json *live = json_get(release.config, "live");
	autofree char *path = template_release_path(release.digest);
	autofree char *subject = format_string("template %s", reference);

	if (!live)
		return 0;
	if (vm_assets_from_json(&assets, json_get(live, "machine"), err) < 0 ||
	    require_saved_vm(store, path, &assets, err) < 0)
		return fail_context(err, "%s", subject);
	check_restorable(doctor, store, SEVERITY_FAILURE, &assets, subject,
			 "recreate the template on this host, or remove it");
	check_outdated(
		doctor, store, &assets, subject,
		"create a sandbox from the template, reboot it with space-stop and space-wake, start its programs, and run space-template commit --live");
	return 0;
}

void check_templates(struct doctor *doctor, const struct store *store)
{
	autorelease struct template_release seed = { 0 };
	autolist struct list references = { 0 };
	struct error err;

	if (template_find(store, DEFAULT_TEMPLATE, &seed, &err) < 0)
		report(doctor, SEVERITY_FAILURE, CHECK, RUN_INIT, "%s", err.text);
	else
		report(doctor, SEVERITY_OK, CHECK, NULL, "%s was built at %s", seed.reference,
		       json_string(seed.config, "created_at", "an unknown time"));
	if (template_list(store, &references, &err) < 0)
		report(doctor, SEVERITY_FAILURE, CHECK, RUN_INIT, "%s", err.text);
	list_remove(&references, DEFAULT_TEMPLATE ":latest");
	items_each(reference, references.items, references.count)
		if (check_template(doctor, store, *reference, &err) < 0)
			report(doctor, SEVERITY_FAILURE, CHECK,
			       "restore the file from a backup, or remove and recreate the template",
			       "%s", err.text);
}
