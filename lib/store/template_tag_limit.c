/* The limit on the number of template tags per tenant. */
#include "store/template.h"

#include "layout/layout.h"
#include "store/caller.h"
#include "store/tenant.h"

size_t template_count_tags(int dir, const char *folder)
{
	autolist struct list names = { 0 };
	size_t count = 0;

	dir_list(dir, folder, &names, NULL);
	for (size_t i = 0; i < names.count; i++)
		count += *names.items[i] != '.';
	return count;
}

int template_check_tag_limit(const struct store *store, const struct template_target *target,
			     struct error *err)
{
	if (!caller_is_confined())
		return 0;

	const struct scope tenant = tenant_find(store, &target->scope.owner);
	autofree char *link = template_link(store, target->reference, err);
	autoclose int templates = link ? dir_open(store->dir, TEMPLATES_DIR, err) : -1;
	autolist struct list names = { 0 };
	size_t count = 0;

	if (templates < 0 || dir_list(templates, ".", &names, err) < 0)
		return -1;
	/* Moving an existing tag does not add to the count. */
	if (file_exists(store->dir, link))
		return 0;
	for (size_t i = 0; i < names.count; i++) {
		autoclose int folder = dir_open(templates, names.items[i], NULL);
		struct template_scope scope;
		struct error ignored;

		if (folder >= 0 && template_read_scope(folder, &scope, &ignored) == 0 &&
		    tenant_owns(store, &tenant, &scope.owner))
			count += template_count_tags(folder, ".");
	}
	return tenant_check_count(&tenant, count, "template tags", err);
}
