/* Finds the template release that a client means by a name. space-e2b(7) gives the rules. */
#include "builder.h"

#include <string.h>

#include "layout/layout.h"

/* If root has a template with this name, it is E2B's `base`. */
#define FULL_BASE_TEMPLATE "e2b-base"

char *own_reference(const struct builder *builder, const char *name)
{
	return scoped_template_reference(scope_text(&builder->scope), name);
}

char *bare_name(const struct builder *builder, const char *name)
{
	autofree char *suffix = scoped_template_suffix(scope_text(&builder->scope));
	char *bare = copy_bytes(name, strcspn(name, ":@"));

	if (ends_with(bare, suffix))
		bare[strlen(bare) - strlen(suffix)] = '\0';
	return bare;
}

bool release_was_built(const struct template_release *release)
{
	return json_get(release->config, BUILD_ENV_FIELD) != NULL;
}

void derive_build_id(const char *digest, char id[ID_SIZE])
{
	id_from_hash(id, "", digest);
}

/* Returns the reference to the release that the build ID has left in the directory of TEMPLATE. */
static char *reference_of_build(const struct builder *builder, const char *template, const char *id)
{
	autojson struct json *record = record_load(builder, id, &(struct error){ 0 });

	/* A derived ID starts with the 12 first digits of the digest. */
	if (!record)
		return format_string("%s@" DIGEST_PREFIX "%.8s%.4s", template, id, id + 9);
	return format_string("%s@" DIGEST_PREFIX "%s", template, json_string(record, "digest", ""));
}

/* Like template_find(), but the tag may also be the ID of a build. */
static int find_tag_or_build(const struct builder *builder, const char *reference,
			     struct template_release *release, struct error *err)
{
	const char *tag = strchr(reference, ':');

	template_release_free(release);
	if (template_find_and_pin(&builder->store, reference, release, err) == 0)
		return 0;
	if (err->status != STATUS_NOT_FOUND || !tag || !id_valid(tag + 1, ""))
		return -1;

	autofree char *template = copy_bytes(reference, (size_t)(tag - reference));
	autofree char *by_digest = reference_of_build(builder, template, tag + 1);

	template_release_free(release);
	return template_find_and_pin(&builder->store, by_digest, release, err);
}

/* Defaults that cannot be read count as a policy. */
static bool has_policy(const struct builder *builder, const char *name)
{
	struct error err;
	autoclose int folder = template_open(&builder->store, name, &err);
	autojson struct json *defaults = folder < 0 ? NULL : template_defaults(folder, &err);

	return defaults ? json_get(defaults, "policy") != NULL : err.status != STATUS_NOT_FOUND;
}

static int find_base(const struct builder *builder, struct template_release *release,
		     struct error *err)
{
	/*
	 * The nodes of a fleet could disagree on whether the fuller template exists. Nor must its
	 * existence lift a limit that the default template's policy sets.
	 */
	if (!file_exists(builder->store.dir, FLEET_DIR) &&
	    find_tag_or_build(builder, FULL_BASE_TEMPLATE, release, err) == 0 &&
	    !*release->scope.owner.path &&
	    (has_policy(builder, FULL_BASE_TEMPLATE) || !has_policy(builder, DEFAULT_TEMPLATE)))
		return 0;
	return find_tag_or_build(builder, DEFAULT_TEMPLATE, release, err);
}

static bool is_base(const char *name)
{
	return same(name, BASE_TEMPLATE) || same(name, BASE_TEMPLATE ":" DEFAULT_E2B_TAG);
}

/* Returns whether the lookup has failed for another reason than the lack of the template. */
static bool is_fatal(const struct error *err)
{
	return err->status != STATUS_NOT_FOUND && err->status != STATUS_INVALID;
}

int find_release(const struct builder *builder, const char *name, struct template_release *release,
		 struct error *err)
{
	autofree char *own = own_reference(builder, name);
	autofree char *untagged = ends_with(name, ":" DEFAULT_E2B_TAG)
					  ? copy_bytes(name, strcspn(name, ":"))
					  : copy_string(name);
	const char *const references[] = { name, untagged, own };

	if (is_base(name))
		return find_base(builder, release, err);
	/* Nobody can hide a template that the caller has built, by creating one with its name. */
	if (find_tag_or_build(builder, own, release, err) == 0 && release_was_built(release) &&
	    same(release->scope.owner.path, builder->scope.path))
		return 0;
	items_each(reference, references, COUNT(references)) {
		if (find_tag_or_build(builder, *reference, release, err) == 0)
			return 0;
		if (is_fatal(err))
			return -1;
	}
	return fail(err, STATUS_NOT_FOUND, "there is no such template: '%.200s' does not exist",
		    name);
}

int verb_find(struct builder *builder, struct error *err)
{
	autorelease struct template_release release = { 0 };

	if (find_release(builder, builder->operand, &release, err) < 0)
		return -1;

	autojson struct json *row = OBJECT({ "reference", json_of_string(release.reference) },
					   { "is_base", json_of_bool(is_base(builder->operand)) });

	cli_print_json(row);
	return 0;
}
