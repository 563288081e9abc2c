/* The services for the two ends of a COPY in a template build. */
#include "service.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "account.h"
#include "filestream/selection.h"
#include "filestream/tree.h"

/* Creates the missing directories that come before each '/' in PATH. */
static int make_parents(char *path, const struct build_attributes *stamp, struct error *err)
{
	for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		if (mkdir(path, 0755) == 0 ? chown(path, stamp->uid, stamp->gid) < 0
					   : errno != EEXIST)
			return tree_failure(path, err);
		*slash = '/';
	}
	return 0;
}

int service_install_tree(struct service_call *service, struct error *err)
{
	char *const *operands = service->operands.items;
	const char *owner = operands[2], *mode = operands[3];
	struct account account = { 0 };

	if (*owner && account_find(owner, &account, err) < 0)
		return -1;

	const struct build_attributes stamp = { *owner != '\0', account.uid, account.gid,
						*mode ? mode : NULL };
	struct tree_destination destination = { .path = operands[0],
						.source_name = operands[1],
						.trusted = true,
						.build_attributes = &stamp };

	if (make_parents(operands[0], &stamp, err) < 0 || service_accept(service, err) < 0 ||
	    tree_receive(&service->call, &destination, err) < 0)
		return -1;
	return service_finish(service, destination.skipped_count, err);
}

int service_send_selected(struct service_call *service, struct error *err)
{
	autofree char *only = field_string(service->request, FIELD_INCLUDE);
	autolist struct list patterns = { 0 };
	CLEANUP(ignore_free) struct ignore excluded = { 0 };
	const struct tree_selection selection = { .top = service->operands.items[0],
						  .only = only,
						  .excluded = &excluded };
	const struct tree_filter filter = { tree_selection_includes, &selection,
					    .with_xattrs = true, .with_hard_links = true };

	field_list(service->request, FIELD_EXCLUDE, &patterns);
	items_each(pattern, patterns.items, patterns.count)
		if (ignore_add(&excluded, *pattern, err) < 0)
			return -1;
	if (tree_selection_check(&selection, err) < 0 || service_accept(service, err) < 0)
		return -1;
	return tree_send(&service->call, selection.top, true, &filter, err);
}
