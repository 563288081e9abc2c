/*
 * The archives that a client uploads for its COPY steps. They are entries of the build cache, so
 * they belong to one scope, count as its disk space, and expire when they are not used. The client
 * chooses an upload's hash, which is therefore only a name.
 */
#include "builder.h"

#include <unistd.h>

#include "base/io.h"
#include "base/units.h"
#include "http/body.h"
#include "layout/layout.h"
#include "store/build_cache.h"

#define RESERVATION_STEP (32 * MIB)

static int upload_key(const char *hash, char key[DIGEST_SIZE], struct error *err)
{
	autofree char *recipe = format_string("upload %s", hash);

	return recipe_key(recipe, key, err);
}

bool upload_find(const struct store *store, const char *hash, char step_id[DIGEST_SIZE])
{
	char key[DIGEST_SIZE];

	return upload_key(hash, key, NULL) == 0 && build_cache_find(store, key, step_id);
}

/* The input is chunked, so that an upload which was cut short is not taken for a whole one. */
static int receive_archive(int step_dir, void *store, struct error *err)
{
	autoclose int file =
		file_open(step_dir, BUILD_UPLOAD_FILE, O_WRONLY | O_CREAT | O_EXCL, err);
	struct http_body body = { .framing = FRAMING_CHUNKED };
	CLEANUP(headers_free) struct http_headers trailers = { 0 };
	autobuf struct buf in = { 0 };
	autobuf struct buf data = { 0 };
	int complete = file < 0 ? -1 : 0;

	for (uint64_t size = 0, reserved = 0; !complete; buf_consume(&data, data.size)) {
		if (buf_read(&in, STDIN_FILENO, MIB) <= 0)
			return fail(err, STATUS_INVALID, "the upload is incomplete");
		complete = http_body_read(&body, &in, &data, &trailers, err);
		size += data.size;
		if (size > reserved) {
			if (require_free_space(store, RESERVATION_STEP, err) < 0)
				return -1;
			reserved += RESERVATION_STEP;
		}
		if (write_all(file, data.data, data.size) < 0)
			return fail_errno(err, "cannot write to the store");
	}
	return complete < 0 ? -1 : 0;
}

int verb_upload(struct builder *builder, struct error *err)
{
	struct store *store = &builder->store;
	char key[DIGEST_SIZE], id[DIGEST_SIZE];

	step_generate_id(id);
	if (upload_key(builder->operand, key, err) < 0 ||
	    subvolume_create(store, BUILD_STEPS_DIR, id, receive_archive, store, err) < 0 ||
	    build_cache_add(store, key, BUILD_STEPS_DIR, id, err) < 0)
		return -1;
	return verb_uploaded(builder, err);
}

int verb_uploaded(struct builder *builder, struct error *err)
{
	char id[DIGEST_SIZE];
	autojson struct json *row = OBJECT(
		{ "present", json_of_bool(upload_find(&builder->store, builder->operand, id)) });

	cli_print_json(row);
	return 0;
}
