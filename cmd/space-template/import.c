#include "verbs.h"

#include "ignored.h"
#include "import/import.h"
#include "store/cache.h"

static int make_release(const struct store *store, struct source *source, char digest[DIGEST_SIZE],
			struct error *err)
{
	autojson struct json *config = json_new(JSON_OBJECT);
	autostage struct stage work = { 0 };

	if (stage_open(&work, store, NULL, err) < 0 ||
	    source_unpack(source, work.dir, config, tool_progress, err) < 0 ||
	    release_make(store, work.dir, config, true, digest, err) < 0)
		return -1;
	return cache_record(store, source->key, RELEASES, digest, err);
}

/* From the release, so that an import that the cache has answered says the same. */
static void report_ignored(const struct store *store, const struct source *source,
			   const char *digest)
{
	autofree char *path = format_string(RELEASES "/%s/release.json", digest);
	autojson struct json *config = json_load(store->dir, path, NULL);
	autolist struct list ignored = { 0 };

	json_list(config, "ignored", &ignored);
	ignored_report(source->text, &ignored);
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
	    source_open(&source, store, job->operands[1], err) < 0)
		return -1;

	autoclose int hold = releases_hold(store, err);
	autoclose int turn = hold < 0 ? -1 : store_lock(store, source.key, err);

	if (turn < 0 ||
	    (!cache_find(store, source.key, digest) &&
	     make_release(store, &source, digest, err) < 0) ||
	    template_point(store, &target, digest, err) < 0)
		return -1;
	report_ignored(store, &source, digest);
	return print_made(job, reference, digest, err);
}
