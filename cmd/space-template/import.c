/* The verb import: creates a template from a root filesystem or an OCI image. */
#include "verbs.h"

#include "base/extent.h"
#include "ignored_settings.h"
#include "layout/layout.h"
#include "rootfs/source.h"
#include "store/build_cache.h"

static bool should_compact(const struct source *source, int dir)
{
	autoclose int disk = file_open(dir, DISK_FILE, O_RDONLY, NULL);

	return !source->shares_blocks || extent_is_fragmented(disk, MAX_FRAGMENTS);
}

static int create_release(const struct store *store, struct source *source,
			  char digest[DIGEST_SIZE], struct error *err)
{
	autojson struct json *config = json_new(JSON_OBJECT);
	autostaging struct staging staging = { 0 };

	if (staging_open(&staging, store, NULL, err) < 0 ||
	    source_unpack(source, staging.dir, config, cli_progress, err) < 0 ||
	    template_release_create(store, staging.dir, config, should_compact(source, staging.dir),
				    digest, err) < 0)
		return -1;
	return build_cache_add(store, source->cache_key, RELEASES_DIR, digest, err);
}

/* Reads the list from the release, so that an import from the cache gives the same warning. */
static void report_ignored(const struct job *job, const struct source *source, const char *digest)
{
	autofree char *path = format_string(RELEASES_DIR "/%s/" RELEASE_CONFIG_FILE, digest);
	autojson struct json *config = json_load(job->store.dir, path, NULL);
	autolist struct list ignored = { 0 };

	json_list(config, "ignored", &ignored);
	ignored_report(job, source->display_name, &ignored);
}

int template_import(struct job *job, struct error *err)
{
	const struct store *store = &job->store;
	const char *reference = job->operands[0];
	struct template_target target;
	autosource struct source source = { 0 };
	char digest[DIGEST_SIZE];

	if (template_target_init(&target, reference, job->scope, job->private, err) < 0 ||
	    template_check_target(store, &target, err) < 0 ||
	    source_open(&source, store, job->operands[1], NULL, err) < 0)
		return -1;

	autoclose int source_lock = store_lock(store, source.cache_key, err);

	if (source_lock < 0 ||
	    (!build_cache_find(store, source.cache_key, digest) &&
	     create_release(store, &source, digest, err) < 0) ||
	    template_set_tag(store, &target, digest, err) < 0)
		return -1;
	report_ignored(job, &source, digest);
	return print_new_release(job, reference, digest, err);
}
