/* Turns the disk of a finished build stage into a template release. */
#include "build.h"

#include "base/extent.h"
#include "layout/layout.h"
#include "store/build_cache.h"

static bool should_compact(const struct build *build, int dir)
{
	autoclose int disk = file_open(dir, DISK_FILE, O_RDONLY, NULL);
	const uint64_t reserve = build->limits.min_free;
	struct extent_usage usage = { 0 };

	if (!extent_is_fragmented(disk, MAX_FRAGMENTS))
		return false;
	extent_measure(dir, DISK_FILE, &usage);
	return store_ensure_free_space(build->store, reserve + 2 * usage.bytes, reserve, NULL) == 0;
}

/*
 * Only the disk goes into the release. A build never keeps the running programs of a live template.
 */
static int create_release(const struct build *build, const struct build_stage *stage,
			  struct json *config, char digest[DIGEST_SIZE], struct error *err)
{
	autoclose int step = dir_open(build->store->dir, stage->path, err);
	autostaging struct staging staging = { 0 };

	if (step < 0 || staging_open(&staging, build->store, NULL, err) < 0 ||
	    extent_clone(step, DISK_FILE, staging.dir, DISK_FILE, err) < 0 ||
	    extent_resize(staging.dir, DISK_FILE, stage->size.disk_bytes, err) < 0)
		return -1;
	return template_release_create(build->store, staging.dir, config,
				       should_compact(build, step), digest, err);
}

int build_release_ensure(const struct build *build, const struct build_stage *stage,
			 struct json *config, char digest[DIGEST_SIZE], struct error *err)
{
	autobuf struct buf recipe = { 0 };
	char key[DIGEST_SIZE];

	json_add_bool(config, "grown", true);
	buf_printf(&recipe, "release of %s in %ju with ", stage->id,
		   (uintmax_t)stage->size.disk_bytes);
	json_write(&recipe, config);
	if (digest_of_text(buf_string(&recipe), key, err) < 0)
		return -1;
	if (!build_cache_find(build->store, key, digest) &&
	    (create_release(build, stage, config, digest, err) < 0 ||
	     build_cache_add(build->store, key, RELEASES_DIR, digest, err) < 0))
		return -1;
	return 0;
}
