/* The verbs that change the tags of the caller's own templates: tag, untag and rm. */
#include "builder.h"

#include <string.h>

#include "pool/refill.h"

int own_target(const struct builder *builder, const char *name, const char *tag, char **reference,
	       struct template_target *target, struct error *err)
{
	autofree char *given = format_string("%s:%s", name, tag);

	*reference = own_reference(builder, given);
	if (template_check_reference(given, err) < 0)
		return -1;
	if (strchr(name, '/') || id_valid(tag, ""))
		return fail(err, STATUS_INVALID,
			    "a template's name cannot contain '/', and a tag cannot be a UUID");
	if (template_target_init(target, *reference, scope_text(&builder->scope), true, err) < 0)
		return -1;
	return template_check_target(&builder->store, target, err);
}

static int no_such_template(struct error *err)
{
	return fail(err, STATUS_NOT_FOUND, "there is no such template or snapshot");
}

/* Every tag is checked before the first is set. */
int verb_tag(struct builder *builder, struct error *err)
{
	autofree char *name = bare_name(builder, builder->operand);
	autofree char *own = own_reference(builder, builder->operand);
	autoclose int lock = records_lock(builder, err);
	autorelease struct template_release release = { 0 };
	autolist struct list tags = { 0 };
	char id[ID_SIZE];

	if (lock < 0 || find_release(builder, own, &release, err) < 0)
		return lock >= 0 && err->status == STATUS_NOT_FOUND ? no_such_template(err) : -1;
	json_list(builder->input, "tags", &tags);
	for (int is_checked = 0; is_checked <= 1; is_checked++)
		items_each(tag, tags.items, tags.count) {
			autofree char *reference = NULL;
			struct template_target target;

			if (own_target(builder, name, *tag, &reference, &target, err) < 0 ||
			    (is_checked &&
			     template_set_tag(&builder->store, &target, release.digest, err) < 0))
				return -1;
		}

	autojson struct json *records = records_load(builder, name);

	build_id_of(records, release.digest, id);

	autojson struct json *row = OBJECT({ "build", json_of_string(id) });

	cli_print_json(row);
	return 0;
}

/* Adds the references of all tags of the caller's own template NAME. */
static int list_own_tags(const struct builder *builder, const char *name, struct list *tags,
			 struct error *err)
{
	autofree char *prefix = own_reference(builder, name);
	autolist struct list references = { 0 };

	strchr(prefix, ':')[1] = '\0';
	if (template_list(&builder->store, &references, err) < 0)
		return -1;
	items_each(reference, references.items, references.count)
		if (starts_with(*reference, prefix))
			list_add(tags, *reference);
	return 0;
}

int verb_untag(struct builder *builder, struct error *err)
{
	autoclose int lock = records_lock(builder, err);
	autolist struct list existing = { 0 };
	autolist struct list tags = { 0 };

	json_list(builder->input, "tags", &tags);
	if (strchr(builder->operand, ':'))
		return fail(err, STATUS_INVALID, "the name must not contain a tag");
	if (list_has(&tags, DEFAULT_E2B_TAG))
		return fail(err, STATUS_INVALID,
			    "the tag '" DEFAULT_E2B_TAG "' cannot be removed; delete the template");
	if (lock < 0 || list_own_tags(builder, builder->operand, &existing, err) < 0)
		return -1;
	items_each(reference, existing.items, existing.count)
		if (list_has(&tags, strchr(*reference, ':') + 1) &&
		    template_untag(&builder->store, *reference, err) < 0)
			return -1;
	pools_request_refill(&builder->store);
	return existing.count ? 0 : no_such_template(err);
}

static bool was_built(const struct builder *builder, const char *reference)
{
	autorelease struct template_release release = { 0 };

	return template_find(&builder->store, reference, &release, &(struct error){ 0 }) == 0 &&
	       release_was_built(&release);
}

/*
 * NAME:TAG removes that tag. NAME removes the default tag, every build and the tags of the builds,
 * but no other snapshot. A build ends when its record is removed.
 */
int verb_rm(struct builder *builder, struct error *err)
{
	const bool is_whole = !strchr(builder->operand, ':');
	autofree char *name = bare_name(builder, builder->operand);
	autofree char *named = own_reference(builder, builder->operand);
	/* Snapshots must be removable from a store that is too full for a directory of records. */
	autoclose int lock = records_lock(builder, NULL);
	autojson struct json *records = is_whole ? records_load(builder, name) : NULL;
	autolist struct list existing = { 0 };
	bool has_removed = json_first(records) != NULL;

	if (list_own_tags(builder, name, &existing, err) < 0)
		return -1;
	json_each(record, records)
		build_record_remove(builder->records, json_string(record, "id", ""));
	items_each(reference, existing.items, existing.count) {
		if (!same(*reference, named) && !(is_whole && was_built(builder, *reference)))
			continue;
		if (template_untag(&builder->store, *reference, err) < 0)
			return -1;
		has_removed = true;
	}
	pools_request_refill(&builder->store);
	return has_removed ? 0 : no_such_template(err);
}
