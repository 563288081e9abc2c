/*
 * The step COPY. The client has uploaded an archive with the files that match the source, under
 * their paths in its build context.
 */
#include "builder.h"

#include <linux/openat2.h>
#include <string.h>

#include "../space-template/build_origin.h"
#include "base/io.h"
#include "dockerfile/chmod.h"
#include "filestream/tree.h"
#include "layout/layout.h"
#include "rootfs/extract.h"

struct copy {
	const struct store *store;
	char upload[DIGEST_SIZE];
	char *source; /* clean, and without wildcards */
	char *destination;
	const char *owner, *mode;
};

static void copy_free(struct copy *copy)
{
	free_pointer(&copy->source);
	free_pointer(&copy->destination);
}

/* For a pattern, what is copied is the directory in which the first wildcard matches. */
static char *source_path(const char *pattern)
{
	char *path = path_clean(pattern);
	char *wildcard = strpbrk(path, "*?[{");

	if (wildcard) {
		*wildcard = '\0';
		*(strchr(path, '/') ? strrchr(path, '/') : path) = '\0';
	}
	return path;
}

static char *destination_path(const struct build_stage *stage, const char *given)
{
	autofree char *base = stage->workdir ? copy_string(stage->workdir) : stage_home(stage);
	autofree char *joined = format_string("%s/%s", *given == '/' ? "" : base, given);
	autofree char *clean = path_clean(joined);
	autofree char *name = tree_source_name(given);

	return format_string("/%s%s", clean,
			     *clean && (!*name || ends_with(given, "/")) ? "/" : "");
}

/* The archive is untrusted, so no symbolic link in it is ever followed on the host. */
static int send_source(const struct copy *copy, int tree, const struct sandbox_ref *vm,
		       struct error *err)
{
	const char *name = *copy->source ? basename(copy->source) : ".";
	const char *slash = strrchr(copy->source, '/');
	autofree char *parent_path =
		slash ? copy_bytes(copy->source, (size_t)(slash - copy->source)) : copy_string(".");
	autoclose int parent =
		file_open_o_path(tree, parent_path, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
	autofree char *path = format_string("%s/%s", fd_path(parent).text, name);
	const struct copy_target target = { vm, copy->destination, copy->owner, copy->mode, false };
	autoguestcall struct guest_call guest_call = GUEST_CALL_INIT;
	struct stat info;

	if (parent < 0 || fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
		return fail(err, STATUS_NOT_FOUND, "%s is not among the uploaded files",
			    copy->source);
	if (copy_begin(&guest_call, &target, S_ISDIR(info.st_mode) ? NULL : name, err) < 0)
		return -1;
	return build_vm_finish_copy(&guest_call,
				    tree_send(&guest_call.call, path, false, NULL, err), err);
}

static int copy_upload(const struct sandbox_ref *vm, void *context, struct error *err)
{
	const struct copy *copy = context;
	autofree char *path = format_string(BUILD_STEPS_DIR "/%s/" BUILD_UPLOAD_FILE, copy->upload);
	autoclose int archive = file_open(copy->store->dir, path, O_RDONLY, err);
	autostaging struct staging staging = { 0 };

	if (archive < 0 || staging_open(&staging, copy->store, NULL, err) < 0 ||
	    dir_create(staging.dir, IMPORT_ROOT_DIR, 0755, err) < 0)
		return -1;

	autoclose int tree = dir_open(staging.dir, IMPORT_ROOT_DIR, err);

	if (tree < 0 ||
	    extract_archive(copy->store, &(struct extract_params){ archive, tree, NULL }, err) < 0)
		return fail_context(err, "the uploaded archive");
	return send_source(copy, tree, vm, err);
}

int copy_step_run(struct api_build *build, const struct list *arguments, const char *hash,
		  struct error *err)
{
	struct build_stage *stage = &build->stage;
	const char *owner = arguments->count > 2 ? arguments->items[2] : "";
	CLEANUP(copy_free)
	struct copy copy = { .store = build->engine.store,
			     .source = source_path(arguments->items[0]),
			     .destination = destination_path(stage, arguments->items[1]),
			     .owner = *owner	    ? owner
				      : stage->user ? stage->user
						    : "0:0",
			     .mode = arguments->count > 3 ? arguments->items[3] : "" };
	struct step step = { .offline = true, .work = copy_upload, .context = &copy };

	if (*copy.mode && !chmod_apply(copy.mode, &(mode_t){ 0 }))
		return fail(err, STATUS_INVALID, "'%.40s' is not a mode, such as 0755", copy.mode);
	if (!upload_find(copy.store, hash, copy.upload))
		return fail(err, STATUS_NOT_FOUND, "the files of %.200s have not been uploaded",
			    arguments->items[0]);
	recipe_add(&step.recipe, "COPY of an upload");
	recipe_add(&step.recipe, copy.upload);
	recipe_add(&step.recipe, copy.source);
	recipe_add(&step.recipe, copy.destination);
	recipe_add(&step.recipe, copy.owner);
	recipe_add(&step.recipe, copy.mode);
	return step_run(&build->engine, stage, &step, err);
}
