/* space-template: lists templates. */
#include <string.h>

#include "base/text.h"
#include "cli/listing.h"
#include "store/template.h"

static int add_row(const struct store *store, const char *reference, struct listing *listing,
		   struct error *err)
{
	autorelease struct release release = { 0 };

	if (template_find(store, reference, &release, err) < 0)
		return -1;

	autojson struct json *row = json_new(JSON_OBJECT);
	autofree char *name = copy_bytes(reference, strcspn(reference, ":"));
	autofree char *digest = format_string("sha256:%s", release.digest);

	json_add_string(row, "reference", reference);
	json_add_string(row, "name", name);
	json_add_string(row, "tag", reference + strlen(name) + 1);
	json_add_number(row, "disk_bytes", release.disk_bytes);
	json_add_optional(row, "created_at", json_string(release.config, "created_at", NULL));
	json_add_string(row, "digest", digest);
	listing_add(listing, row);
	return 0;
}

int main(int argc, char **argv)
{
	static struct listing listing = {
		.known = "reference,name,tag,disk_bytes,created_at,digest",
		.usual = "name,tag,disk_bytes,created_at,digest",
	};
	const struct tool tool = {
		.name = "space-template",
		.operands = "ls",
		.summary = "List the templates that sandboxes can be made from.",
		.example = "space-template ls -o name,digest",
		.groups = { { listing_options, &listing } },
		.least = 1,
		.most = 1,
	};
	const char *verb = *tool_start(&tool, argc, argv);
	autostore struct store store = { 0 };
	autolist struct list references = { 0 };
	struct error err;
	int status = 0;

	if (!same(verb, "ls"))
		tool_usage_error("unknown verb '%s'", verb);
	listing_begin(&listing);
	if (store_open(&store, NULL, &err) < 0 || template_list(&store, &references, &err) < 0)
		return tool_report(&err);
	for (size_t i = 0; i < references.count; i++)
		if (add_row(&store, references.items[i], &listing, &err) < 0)
			status = tool_report(&err);
	listing_end(&listing);
	return tool_finish(status);
}
