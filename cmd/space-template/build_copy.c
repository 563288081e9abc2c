/* The instructions COPY and ADD. */
#include "build.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "filestream/tree.h"

#define MAX_MATCHES 100000
/*
 * Limits the work of matching wildcards, because symlinks can give a small tree any number of
 * paths. Each name costs 1, and each directory costs DIRECTORY_WEIGHT.
 */
#define MAX_SEARCHED 2000000
#define DIRECTORY_WEIGHT 100

struct copy_state {
	struct task *task;
	char *destination;	  /* absolute; ends in '/' if it was written as a directory */
	bool has_several_sources; /* then the destination is a directory too */
	char *owner, *mode;
	struct list patterns;	   /* the sources, as clean paths */
	struct list heredocs;	   /* pairs of items: name, contents */
	size_t source_bytes;	   /* the size of `patterns` and `heredocs` */
	struct build_stage origin; /* of --from; its path is null for the context */
	struct build_vm origin_vm; /* serves the files of the origin */
	struct buf described;	   /* the context's files, as the recipe described them */
};

static void copy_state_free(struct copy_state *copy)
{
	free(copy->destination);
	free(copy->owner);
	free(copy->mode);
	list_free(&copy->patterns);
	list_free(&copy->heredocs);
	build_stage_free(&copy->origin);
	build_vm_close(&copy->origin_vm);
	buf_free(&copy->described);
}

static int call_origin_vm(const struct copy_state *copy, struct guest_call *guest_call,
			  enum service service, const char *path, struct error *err)
{
	autofree char *absolute = format_string("/%s", path);

	return guest_service_begin(
		guest_call, &copy->origin_vm.target,
		&(struct guest_service_request){ .service = service,
						 .flags = SERVICE_DISK_ONLY | SERVICE_FOLLOW,
						 .operands = { absolute } },
		err);
}

/*
 * Handles a failure to list a path. A path that is not a directory just has no entries. Any other
 * failure must not be mistaken for that, or the incomplete copy would be cached.
 */
static int ignore_if_not_directory(const struct copy_state *copy, struct error *err)
{
	if (err->status != STATUS_NOT_FOUND && err->status != STATUS_CONFLICT)
		return -1;
	/* A VM that has died gives the same statuses, so check that it still answers. */
	return build_vm_sync(&copy->origin_vm, false, err);
}

static int list_names(const struct copy_state *copy, const char *path, struct list *names,
		      struct error *err)
{
	autoguestcall struct guest_call guest_call = GUEST_CALL_INIT;
	struct frame frame = { 0 };

	if (!copy->origin.path) {
		autofree char *host_path = context_locate(copy->task->build, path, NULL);

		return host_path ? dir_list(AT_FDCWD, host_path, names, err) : 0;
	}
	if (call_origin_vm(copy, &guest_call, SERVICE_LIST, path, err) < 0)
		return ignore_if_not_directory(copy, err);
	while (names->count <= MAX_SEARCHED) {
		autotreeentry struct tree_entry entry = { 0 };

		if (stream_next(&guest_call.call, &frame, NEVER, err) < 0)
			return ignore_if_not_directory(copy, err);
		if (frame.type == FRAME_DONE)
			break;
		if (tree_entry_read(&frame, false, &entry, err) < 0)
			return -1;
		list_add(names, entry.name);
	}
	return 0;
}

struct search {
	const struct copy_state *copy;
	struct list *paths;
	size_t cost;
};

/* Adds the paths that PATTERN matches below DIR_PATH, which is empty or ends in '/'. */
static int match(struct search *search, const char *dir_path, const char *pattern,
		 struct error *err)
{
	const struct copy_state *copy = search->copy;
	autofree char *first = copy_bytes(pattern, strcspn(pattern, "/"));
	const char *rest = pattern + strlen(first);
	autolist struct list names = { 0 };

	if (list_names(copy, dir_path, &names, err) < 0)
		return -1;
	search->cost += DIRECTORY_WEIGHT + names.count;
	if (search->cost > MAX_SEARCHED)
		return fail(err, STATUS_INVALID,
			    "the wildcard patterns search too many directories");
	for (size_t i = 0; i < names.count && search->paths->count <= MAX_MATCHES; i++) {
		if (fnmatch(first, names.items[i], 0) != 0)
			continue;

		autofree char *path =
			format_string("%s%s%s", dir_path, names.items[i], *rest ? "/" : "");
		autofree char *host_path =
			copy->origin.path ? NULL : context_locate(copy->task->build, path, NULL);

		if (!copy->origin.path && !host_path)
			continue;
		if (!*rest)
			list_add(search->paths, path);
		else if (match(search, path, rest + 1, err) < 0)
			return -1;
	}
	return 0;
}

/* As in Docker, a pattern may match nothing. */
static int find_sources(const struct copy_state *copy, struct list *paths, struct error *err)
{
	struct search search = { copy, paths, 0 };

	for (size_t i = 0; i < copy->patterns.count; i++) {
		if (!strpbrk(copy->patterns.items[i], "*?["))
			list_add(paths, copy->patterns.items[i]);
		else if (match(&search, "", copy->patterns.items[i], err) < 0)
			return -1;
	}
	return paths->count + copy->heredocs.count / 2 > MAX_MATCHES
		       ? fail(err, STATUS_INVALID, "too many sources (the limit is %d)",
			      MAX_MATCHES)
		       : 0;
}

static int describe_sources(const struct copy_state *copy, const struct list *paths,
			    struct buf *out, struct error *err)
{
	for (size_t i = 0; i < paths->count; i++) {
		autofree char *host_path = context_locate(copy->task->build, paths->items[i], err);

		recipe_add(out, paths->items[i]);
		if (!host_path || context_describe(copy->task->build, host_path, out, err) < 0)
			return -1;
	}
	return 0;
}

/*
 * CONTENTS is set for a directory or an archive. Only its contents are copied, and not its own mode
 * and owner.
 */
static int begin_copy(const struct copy_state *copy, struct guest_call *guest_call,
		      const struct sandbox_ref *target, const char *path, bool contents,
		      struct error *err)
{
	const bool into = copy->has_several_sources || (contents && !*copy->mode);
	autofree char *destination = format_string(
		"%s%s", copy->destination, into && !ends_with(copy->destination, "/") ? "/" : "");
	const struct copy_destination location = { destination, contents ? "" : basename(path),
						   copy->owner, copy->mode };

	return build_vm_begin_copy(guest_call, target, &location, err);
}

static int copy_from_context(const struct copy_state *copy, const struct sandbox_ref *target,
			     const char *path, struct error *err)
{
	const struct build *build = copy->task->build;
	autofree char *host_path = context_locate(build, path, err);
	autoguestcall struct guest_call guest_call = GUEST_CALL_INIT;
	struct stat info;

	if (!host_path)
		return -1;
	if (stat(host_path, &info) < 0)
		return tree_failure(path, err);

	const bool unpacks = copy->task->instruction->keyword == KEYWORD_ADD &&
			     S_ISREG(info.st_mode) && tree_is_tar(host_path);
	autoclose int archive = unpacks ? file_open(AT_FDCWD, host_path, O_RDONLY, err) : -1;
	struct copy_state with_owner = *copy;

	/* An archive keeps its own owners. The owners of host files mean nothing in a guest. */
	with_owner.owner = *copy->owner || unpacks ? copy->owner : (char *)"0:0";
	if ((unpacks && archive < 0) || begin_copy(&with_owner, &guest_call, target, path,
						   unpacks || S_ISDIR(info.st_mode), err) < 0)
		return -1;
	return build_vm_finish_copy(
		&guest_call,
		unpacks ? tree_send_tar_with_xattrs(&guest_call.call, archive, err)
			: context_send(build, host_path, &guest_call.call, err),
		err);
}

static int copy_from_origin(const struct copy_state *copy, const struct sandbox_ref *target,
			    const char *path, struct error *err)
{
	autoguestcall struct guest_call from = GUEST_CALL_INIT;
	autoguestcall struct guest_call to = GUEST_CALL_INIT;
	struct frame top = { 0 };

	/* Only peek at the top entry. It stays in the buffer, and is forwarded with the rest. */
	if (call_origin_vm(copy, &from, SERVICE_SEND, path, err) < 0 ||
	    stream_next(&from.call, &top, NEVER, err) < 0 ||
	    begin_copy(copy, &to, target, path, S_ISDIR(field_number(&top, FIELD_MODE)), err) < 0)
		return -1;
	return build_vm_finish_copy(&to, tree_forward(&from.call, &to.call, err), err);
}

static int copy_heredoc(const struct copy_state *copy, const struct sandbox_ref *target,
			const char *name, const char *contents, struct error *err)
{
	const struct tree_entry entry = { .mode = S_IFREG | 0644,
					  .time_ns = realtime_ns(),
					  .size = strlen(contents) };
	autoguestcall struct guest_call guest_call = GUEST_CALL_INIT;

	if (begin_copy(copy, &guest_call, target, name, false, err) < 0)
		return -1;
	return build_vm_finish_copy(&guest_call,
				    tree_send_bytes(&guest_call.call, &entry, contents, err), err);
}

static int copy_all(const struct sandbox_ref *target, void *context, struct error *err)
{
	struct copy_state *copy = context;
	char *const *heredocs = copy->heredocs.items;
	autolist struct list paths = { 0 };
	autobuf struct buf described = { 0 };

	if ((copy->origin.path &&
	     build_vm_start(&copy->origin_vm, copy->task->build, &copy->origin, true, err) < 0) ||
	    find_sources(copy, &paths, err) < 0)
		return -1;
	copy->has_several_sources = paths.count + copy->heredocs.count / 2 > 1;
	for (size_t i = 0; i < paths.count; i++)
		if ((copy->origin.path ? copy_from_origin
				       : copy_from_context)(copy, target, paths.items[i], err) < 0)
			return -1;
	for (size_t i = 0; i < copy->heredocs.count; i += 2)
		if (copy_heredoc(copy, target, heredocs[i], heredocs[i + 1], err) < 0)
			return -1;
	if (copy->origin.path)
		return 0;
	/* If the files changed, the result would be cached under the key of other contents. */
	if (describe_sources(copy, &paths, &described, err) < 0)
		return -1;
	return same(buf_string(&described), buf_string(&copy->described))
		       ? 0
		       : fail(err, STATUS_CONFLICT, "the source files changed during the copy");
}

static int add_source(struct copy_state *copy, const char *word, size_t *heredocs,
		      struct error *err)
{
	const struct task *task = copy->task;
	const struct heredoc *heredoc = *heredocs < task->instruction->heredoc_count
						? &task->instruction->heredocs[*heredocs]
						: NULL;
	const bool is_heredoc = heredoc && same(word, heredoc->marker);
	autofree char *text = !is_heredoc ? task_expand(task, word, err)
			      : heredoc->literal
				      ? copy_string(heredoc->body)
				      : heredoc_expand(heredoc->body, &task->variables, err);

	if (!text)
		return -1;
	copy->source_bytes += strlen(text);
	if (copy->source_bytes > MAX_DOCKERFILE)
		return fail(err, STATUS_INVALID,
			    "the source arguments exceed 1 MiB after variable substitution");
	if (is_heredoc)
		list_add_all(&copy->heredocs, heredoc->name, text);
	else if (strstr(text, "://") || starts_with(text, "git@"))
		return fail(err, STATUS_INVALID,
			    "URL sources are not supported; download the file with RUN");
	else
		list_adopt(&copy->patterns, path_clean(text));
	*heredocs += is_heredoc;
	return 0;
}

static int read_operands(struct copy_state *copy, struct error *err)
{
	const struct task *task = copy->task;
	autolist struct list words = { 0 };
	size_t heredocs = 0;

	list_append(&words, &task->instruction->array);
	if (!words.count)
		words_split(task->instruction->text, task->build->file.escape, &words);
	if (words.count < 2)
		return fail(err, STATUS_INVALID, "expected a source and a destination");
	for (size_t i = 0; i + 1 < words.count; i++)
		if (add_source(copy, words.items[i], &heredocs, err) < 0)
			return -1;

	autofree char *given = task_expand(task, words.items[words.count - 1], err);

	if (!given)
		return -1;

	autofree char *path = task_path(task, given);
	autofree char *name = tree_source_name(given);

	copy->destination = format_string(
		"%s%s", path, !same(path, "/") && (!*name || ends_with(given, "/")) ? "/" : "");
	return 0;
}

static int read_flags(struct copy_state *copy, struct error *err)
{
	struct task *task = copy->task;
	autofree char *origin = task_flag(task, "from", err);

	copy->owner = task_flag(task, "chown", err);
	copy->mode = task_flag(task, "chmod", err);
	if (!origin || !copy->owner || !copy->mode)
		return -1;
	if (*copy->mode &&
	    (!consists_of(copy->mode, "01234567", 5) || strtoul(copy->mode, NULL, 8) > 07777))
		return fail(err, STATUS_INVALID,
			    "--chmod=%.40s is not supported; use an octal mode", copy->mode);
	if (build_stage_named(task->build, origin, task->stage + 1) == task->stage)
		return fail(err, STATUS_INVALID, "'%.60s' is not an earlier build stage", origin);
	return *origin ? build_stage_start(task->build, origin, task->stage, &copy->origin, err)
		       : 0;
}

int do_copy(struct task *task, struct error *err)
{
	CLEANUP(copy_state_free) struct copy_state copy = { .task = task };
	struct step step = { .offline = true, .work = copy_all, .context = &copy };
	autolist struct list paths = { 0 };

	if (read_operands(&copy, err) < 0 || read_flags(&copy, err) < 0 ||
	    (!copy.origin.path && (find_sources(&copy, &paths, err) < 0 ||
				   describe_sources(&copy, &paths, &copy.described, err) < 0)))
		return -1;
	recipe_add(&step.recipe, task->instruction->name);
	recipe_add(&step.recipe, copy.destination);
	recipe_add(&step.recipe, copy.owner);
	recipe_add(&step.recipe, copy.mode);
	recipe_add(&step.recipe, copy.origin.path ? copy.origin.id : buf_string(&copy.described));
	recipe_add_list(&step.recipe, &copy.patterns);
	recipe_add_list(&step.recipe, &copy.heredocs);
	return step_run(task->build, task->stage, &step, err);
}
