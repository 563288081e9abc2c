#include "build_origin.h"

#include <fnmatch.h>
#include <string.h>

#include "base/text.h"
#include "filestream/tree.h"

/*
 * Limits the work of matching wildcards, because symlinks can give a small tree any number of
 * paths. Each name costs 1, and each directory costs DIRECTORY_WEIGHT.
 */
#define MAX_SEARCHED 2000000
#define DIRECTORY_WEIGHT 100

int origin_open(struct copy_origin *origin, struct task *task, const char *from, struct error *err)
{
	struct build *build = task->build;
	const struct build_context *context = context_use(build, from);

	origin->build = build;
	if (!*from || (context && !context->image)) {
		origin->context = context ? context : &build->context;
		return 0;
	}
	if (!context && !build_stage_named(build, from, task->stage) &&
	    build_stage_named(build, from, build->stages + build->stage_count))
		return fail(err, STATUS_INVALID, "'%.60s' is not an earlier build stage", from);
	return build_stage_start(build, from, task->stage, &origin->stage, err);
}

void origin_close(struct copy_origin *origin)
{
	build_vm_close(&origin->vm);
	build_stage_free(&origin->stage);
	buf_free(&origin->described);
	buf_free(&origin->copied);
}

static int ensure_vm(struct copy_origin *origin, struct error *err)
{
	return *origin->vm.step_id
		       ? 0
		       : build_vm_start(&origin->vm, origin->build, &origin->stage, true, err);
}

static int call_vm(const struct copy_origin *origin, struct guest_call *guest_call,
		   enum service service, const char *path, const struct buf *fields,
		   struct error *err)
{
	autofree char *absolute = format_string("/%s", path);

	return guest_service_begin(guest_call, &origin->vm.target,
				   &(struct guest_service_request){
					   .service = service,
					   .flags = SERVICE_DISK_ONLY | SERVICE_FOLLOW,
					   .operands = { absolute },
					   .fields = fields,
				   },
				   err);
}

/*
 * Handles a failure to list a path. A path that is not a directory just has no entries. Any other
 * failure must not be mistaken for that, or the incomplete copy would be cached.
 */
static int ignore_if_not_directory(const struct copy_origin *origin, struct error *err)
{
	if (err->status != STATUS_NOT_FOUND && err->status != STATUS_CONFLICT)
		return -1;
	/* A VM that has died gives the same statuses, so check that it still answers. */
	return build_vm_sync(&origin->vm, false, err);
}

static int list_names(struct copy_origin *origin, const char *path, struct list *names,
		      struct error *err)
{
	autoguestcall struct guest_call guest_call = GUEST_CALL_INIT;
	struct frame frame = { 0 };

	if (origin->context) {
		autofree char *host_path = context_locate(origin->context, path, NULL);

		return host_path ? dir_list(AT_FDCWD, host_path, names, err) : 0;
	}
	if (ensure_vm(origin, err) < 0)
		return -1;
	if (call_vm(origin, &guest_call, SERVICE_LIST, path, NULL, err) < 0)
		return ignore_if_not_directory(origin, err);
	while (names->count <= MAX_SEARCHED) {
		autotreeentry struct tree_entry entry = { 0 };

		if (stream_next(&guest_call.call, &frame, NEVER, err) < 0)
			return ignore_if_not_directory(origin, err);
		if (frame.type == FRAME_DONE)
			break;
		if (tree_entry_read(&frame, false, &entry, err) < 0)
			return -1;
		list_add(names, entry.name);
	}
	return 0;
}

/* Adds the paths that PATTERN matches below DIR_PATH, which is empty or ends in '/'. */
static int match(struct copy_origin *origin, const char *dir_path, const char *pattern,
		 struct list *paths, struct error *err)
{
	autofree char *first = copy_bytes(pattern, strcspn(pattern, "/"));
	const char *rest = pattern + strlen(first);
	autolist struct list names = { 0 };

	if (list_names(origin, dir_path, &names, err) < 0)
		return -1;
	origin->search_cost += DIRECTORY_WEIGHT + names.count;
	if (origin->search_cost > MAX_SEARCHED)
		return fail(err, STATUS_INVALID,
			    "the wildcard patterns search too many directories");
	for (size_t i = 0; i < names.count && paths->count <= MAX_SOURCES; i++) {
		if (fnmatch(first, names.items[i], 0) != 0)
			continue;

		autofree char *path =
			format_string("%s%s%s", dir_path, names.items[i], *rest ? "/" : "");
		autofree char *host_path =
			origin->context ? context_locate(origin->context, path, NULL) : NULL;

		if (origin->context && !host_path)
			continue;
		if (!*rest)
			list_add(paths, path);
		else if (match(origin, path, rest + 1, paths, err) < 0)
			return -1;
	}
	return 0;
}

int origin_match(struct copy_origin *origin, const char *pattern, struct list *paths,
		 struct error *err)
{
	if (strpbrk(pattern, "*?["))
		return match(origin, "", pattern, paths, err);
	list_add(paths, pattern);
	return 0;
}

static struct tree_selection select_in_context(const struct build_context *context,
					       const struct origin_files *files,
					       const char *host_path)
{
	return (struct tree_selection){ .top = host_path,
					.only = files->only,
					.excluded = files->excluded,
					.ignored = &context->ignore,
					.path_in_context = host_path + strlen(context->path) };
}

/* A path after --parents that has no wildcard must be there, like any other source. */
static int require_selected(const struct build_context *context, const struct origin_files *files,
			    const struct tree_selection *selection, struct error *err)
{
	if (!files->only || strpbrk(files->only, "*?[\\"))
		return 0;

	autofree char *joined = format_string("%s/%s", files->path, files->only);
	autofree char *path = path_clean(joined);

	if (tree_selection_check(selection, err) < 0)
		return err->status == STATUS_NOT_FOUND
			       ? fail(err, STATUS_NOT_FOUND, "%s is not in the build context", path)
			       : -1;
	if (!ignore_matches(&context->ignore, path))
		return 0;

	autofree char *host_path = context_locate(context, path, err);

	return host_path ? 0 : -1;
}

static int describe(const struct copy_origin *origin, const struct origin_files *files,
		    struct buf *out, struct error *err)
{
	autofree char *host_path = context_locate(origin->context, files->path, err);
	struct stat info;

	if (!host_path)
		return -1;

	const struct tree_selection selection =
		select_in_context(origin->context, files, host_path);

	if (require_selected(origin->context, files, &selection, err) < 0)
		return -1;
	if (origin->build->pass != PASS_BUILD ||
	    (stat(host_path, &info) == 0 && !S_ISDIR(info.st_mode) &&
	     copy_excludes_file(files->excluded, basename(files->path))))
		return 0;
	recipe_add(out, files->path);
	return copy_describe(&selection, out, err);
}

int origin_describe(struct copy_origin *origin, const struct origin_files *files, struct error *err)
{
	return origin->context ? describe(origin, files, &origin->described, err) : 0;
}

const char *origin_identity(struct copy_origin *origin)
{
	return origin->context ? buf_string(&origin->described) : origin->stage.id;
}

static int copy_from_context(struct copy_origin *origin, const struct origin_files *files,
			     const struct copy_target *target, struct error *err)
{
	autofree char *host_path = context_locate(origin->context, files->path, err);

	if (!host_path)
		return -1;

	const struct tree_selection selection =
		select_in_context(origin->context, files, host_path);

	if (copy_from_host(&selection, basename(files->path), files->unpacks, target, err) < 0)
		return -1;
	return describe(origin, files, &origin->copied, err);
}

static void add_selection_fields(struct buf *fields, const struct origin_files *files)
{
	field_add_string(fields, FIELD_INCLUDE, files->only);
	for (size_t i = 0; files->excluded && i < files->excluded->count; i++) {
		const struct pattern *pattern = &files->excluded->patterns[i];
		autofree char *text =
			format_string("%s/%s", pattern->is_exception ? "!" : "", pattern->text);

		field_add_string(fields, FIELD_EXCLUDE, text);
	}
}

static int copy_from_vm(struct copy_origin *origin, const struct origin_files *files,
			const struct copy_target *target, struct error *err)
{
	autoguestcall struct guest_call from = GUEST_CALL_INIT;
	autoguestcall struct guest_call to = GUEST_CALL_INIT;
	autobuf struct buf fields = { 0 };
	struct frame top = { 0 };

	add_selection_fields(&fields, files);
	/* Only peek at the top entry. It stays in the buffer, and is forwarded with the rest. */
	if (ensure_vm(origin, err) < 0 ||
	    call_vm(origin, &from, SERVICE_SEND_SELECTED, files->path, &fields, err) < 0 ||
	    stream_next(&from.call, &top, NEVER, err) < 0)
		return -1;

	const char *name = S_ISDIR(field_number(&top, FIELD_MODE)) ? NULL : basename(files->path);

	if (name && copy_excludes_file(files->excluded, name))
		return 0;
	if (copy_begin(&to, target, name, err) < 0)
		return -1;
	return build_vm_finish_copy(&to, tree_forward(&from.call, &to.call, err), err);
}

int origin_copy(struct copy_origin *origin, const struct origin_files *files,
		const struct copy_target *target, struct error *err)
{
	return (origin->context ? copy_from_context : copy_from_vm)(origin, files, target, err);
}

int origin_finish(struct copy_origin *origin, struct error *err)
{
	build_vm_close(&origin->vm);
	return same(buf_string(&origin->described), buf_string(&origin->copied))
		       ? 0
		       : fail(err, STATUS_CONFLICT, "the source files changed during the copy");
}
