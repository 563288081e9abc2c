/*
 * Fuzzes the import of an export stream into a real store. The input is the stream's frames, to
 * which the correct checksum is appended. The `saved` field of a snapshot is given this host's CPU
 * and CA, unless the input has its own.
 */
#include "fuzz.h"

#include <openssl/sha.h>
#include <stdlib.h>
#include <unistd.h>

#include "layout/layout.h"
#include "record/record.h"
#include "store/template.h"
#include "tls/ca.h"
#include "transfer/assets.h"
#include "transfer/export.h"
#include "json/build.h"

static const struct vm_assets vm_assets = { .vmm = "qemu", .authority = "own" };
static struct store store;
static struct json *own_assets_json;

static void add_ca(void)
{
	autofree char *path = asset_path(vm_assets.authority);
	autobuf struct buf certificate = { 0 };
	autobuf struct buf key = { 0 };

	holds(dir_create(store.dir, path, 0700, NULL) == 0);

	autoclose int dir = asset_open(&store, vm_assets.authority, NULL);

	holds(ca_generate(&certificate, &key, NULL) == 0);
	holds(file_replace(dir, CA_CERTIFICATE_FILE, &certificate, UNSYNCED, NULL) == 0);
	holds(file_replace(dir, CA_KEY_FILE, &key, UNSYNCED, NULL) == 0);
}

/* The store is created inside an outer store, whose btrfs file system is reused for every input. */
static void open_empty_store(void)
{
	static char *path;
	struct error err;

	if (!path) {
		const char *scratch = scratch_mount();
		autofree char *outer = format_string("%s/outer", scratch);
		autoclose int etc = dir_open(AT_FDCWD, scratch, NULL);
		autobuf struct buf settings = { 0 };

		buf_add_string(&settings, "min_free = 64M\n");
		holds(file_replace(etc, "space.conf", &settings, UNSYNCED, NULL) == 0);
		setenv("SPACE_ETC", scratch, 1);
		holds(store_create(outer, 512 * MIB, 0, false, &err) == 0);
		path = format_string("%s/inner", outer);
	}
	holds(store_create(path, 0, 0, false, &err) == 0 && store_open(&store, path, &err) == 0);
	holds(vm_assets_save(&store, &vm_assets, NULL, &err) == 0);
	if (!own_assets_json) {
		add_ca();
		own_assets_json = assets_describe(&store, &vm_assets, &(struct list){ 0 }, &err);
	}
}

static void add_frame(struct buf *out, const struct frame *frame)
{
	autojson struct json *description = frame->type == EXPORT_FRAME_SNAPSHOT
						    ? json_parse(frame->data, frame->size, NULL)
						    : NULL;
	const struct json *saved = json_get(description, "saved");
	const size_t frame_start = frame_begin(out, frame->type);

	if (saved && saved->type == JSON_OBJECT) {
		struct json *assets_json = json_copy(own_assets_json);

		json_merge(assets_json, saved);
		json_put(description, "saved", assets_json);
		json_write(out, description);
	} else {
		buf_add(out, frame->data, frame->size);
	}
	frame_end(out, frame_start);
}

static int build_stream(const struct buf *input)
{
	autobuf struct buf rest = { 0 };
	autobuf struct buf stream = { 0 };
	uint8_t digest[SHA256_DIGEST_LENGTH];
	struct frame frame;

	buf_add(&rest, input->data, input->size);
	while (frame_peek(rest.data, rest.size, rest.size, &frame) > 0) {
		add_frame(&stream, &frame);
		buf_consume(&rest, frame_total_size(&frame));
	}
	buf_move(&stream, &rest, rest.size);
	SHA256((const uint8_t *)buf_string(&stream), stream.size, digest);
	frame_add(&stream, EXPORT_FRAME_END, digest, sizeof digest);

	const int fd = memfd_from_buf(&stream, NULL);

	holds(fd >= 0 && lseek(fd, 0, SEEK_SET) == 0);
	return fd;
}

static bool is_empty(const char *directory)
{
	autolist struct list names = { 0 };

	return dir_list(store.dir, directory, &names, NULL) == 0 && !names.count;
}

static void check_loads(const struct import_result *imported)
{
	autofree char *path = sandbox_path(imported->id);
	autoclose int dir = dir_open(store.dir, path, NULL);
	autosandbox struct sandbox sandbox = { 0 };
	autorelease struct template_release release = { 0 };
	struct error err;

	holds((*imported->id ? sandbox_load(dir, &sandbox, &err)
			     : template_find(&store, imported->reference, &release, &err)) == 0);
}

bool fuzz(const struct buf *input)
{
	autoreader struct reader reader = { 0 };
	struct import_result imported;
	struct error err;

	if (!store.path)
		open_empty_store();

	const struct import_params params = { .cold = input->size % 2 };
	const bool valid = reader_open_frames(&reader, build_stream(input), &err) == 0 &&
			   import_stream(&store, &reader, &params, &imported, &err) == 0;

	holds(is_empty("tmp"));
	if (!valid) {
		holds(is_empty("sandboxes") && is_empty("names") && is_empty("templates"));
		holds(is_empty(RELEASES_DIR));
		return false;
	}
	check_loads(&imported);
	holds(store_destroy(&store, &err) == 0);
	return true;
}
