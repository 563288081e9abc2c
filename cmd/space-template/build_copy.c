/* The instructions COPY and ADD. */
#include "build_origin.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "build_download.h"
#include "dockerfile/chmod.h"
#include "filestream/tree.h"

/* With --parents, only the directories that follow this in a source are kept. */
#define PIVOT "/./"

struct copy_source {
	enum source_type {
		SOURCE_FILES,
		SOURCE_HEREDOC,
		SOURCE_URL,
	} type;
	char *name; /* a clean path or pattern, or the name of a here-document */
	char *text; /* the pattern below `name` for --parents, or the here-document; or null */
	struct list paths; /* what the pattern matches */
	struct download *download;
};

struct copy {
	struct task *task;
	struct copy_origin origin;
	struct copy_source *sources;
	size_t source_count, source_bytes;
	size_t heredoc_count; /* of the here-documents that are among the sources */
	char *destination;    /* absolute; ends in '/' if it is a directory */
	char *owner, *mode, *checksum;
	struct ignore excluded;
	bool keeps_parents, keeps_git_dir, unpacks_files, unpacks_urls;
};

static void copy_free(struct copy *copy)
{
	items_each(source, copy->sources, copy->source_count) {
		free(source->name);
		free(source->text);
		list_free(&source->paths);
		if (source->download)
			download_free(source->download);
		free(source->download);
	}
	free(copy->sources);
	free(copy->destination);
	free(copy->owner);
	free(copy->mode);
	free(copy->checksum);
	ignore_free(&copy->excluded);
	origin_close(&copy->origin);
}

static struct origin_files files_of(const struct copy *copy, const struct copy_source *source,
				    const char *path)
{
	return (struct origin_files){ path, source->text, &copy->excluded, copy->unpacks_files };
}

static int too_many_sources(struct error *err)
{
	return fail(err, STATUS_INVALID, "too many sources (the limit is %d)", MAX_SOURCES);
}

/* With several sources, the destination becomes a directory. */
static int match_sources(struct copy *copy, struct error *err)
{
	size_t count = 0;

	items_each(source, copy->sources, copy->source_count) {
		if (source->type == SOURCE_FILES &&
		    origin_match(&copy->origin, source->name, &source->paths, err) < 0)
			return -1;
		count += source->type == SOURCE_FILES ? source->paths.count : 1;
		if (count > MAX_SOURCES)
			return too_many_sources(err);
	}
	if (count > 1 && !ends_with(copy->destination, "/")) {
		autofree char *file = copy->destination;

		copy->destination = format_string("%s/", file);
	}
	return 0;
}

static int copy_heredoc(const struct copy_source *source, const struct copy_target *target,
			struct error *err)
{
	const struct tree_entry entry = { .mode = S_IFREG | 0644,
					  .time_ns = realtime_ns(),
					  .size = strlen(source->text) };
	autoguestcall struct guest_call guest_call = GUEST_CALL_INIT;

	if (copy_begin(&guest_call, target, source->name, err) < 0)
		return -1;
	return build_vm_finish_copy(
		&guest_call, tree_send_bytes(&guest_call.call, &entry, source->text, err), err);
}

static int copy_download(const struct copy *copy, struct download *download,
			 const struct copy_target *target, struct error *err)
{
	const struct remote_source *source = &download->source;

	if (download_fetch(download, copy->task->build, copy->keeps_git_dir, err) < 0)
		return -1;
	return copy_from_host(
		&(struct tree_selection){ .top = download->path, .excluded = &copy->excluded },
		source->file_name, source->is_git || copy->unpacks_urls, target, err);
}

static int copy_all(const struct sandbox_ref *vm, void *context, struct error *err)
{
	struct copy *copy = context;

	if (!copy->origin.context && match_sources(copy, err) < 0)
		return -1;

	const struct copy_target target = { vm, copy->destination, copy->owner, copy->mode, false };

	items_each(source, copy->sources, copy->source_count) {
		if ((source->type == SOURCE_HEREDOC && copy_heredoc(source, &target, err) < 0) ||
		    (source->type == SOURCE_URL &&
		     copy_download(copy, source->download, &target, err) < 0))
			return -1;
		items_each(path, source->paths.items, source->paths.count) {
			const struct origin_files files = files_of(copy, source, *path);

			if (origin_copy(&copy->origin, &files, &target, err) < 0)
				return -1;
		}
	}
	return origin_finish(&copy->origin, err);
}

static int read_url(const struct copy *copy, const char *text, struct copy_source *source,
		    struct error *err)
{
	source->type = SOURCE_URL;
	source->download = allocate(sizeof *source->download);

	struct remote_source *remote = &source->download->source;

	if (copy->task->instruction->keyword != KEYWORD_ADD)
		return fail(err, STATUS_INVALID, "a source cannot be a URL; use ADD");
	if (remote_source_parse(text, copy->checksum, remote, err) < 0)
		return -1;
	if (!remote->is_git && !*remote->file_name && ends_with(copy->destination, "/"))
		return fail(err, STATUS_INVALID,
			    "the URL has no file name; make the destination the path of a file");
	return 0;
}

static int read_pattern(const struct copy *copy, char *text, struct copy_source *source,
			struct error *err)
{
	char *pivot = copy->keeps_parents ? strstr(text, PIVOT) : NULL;

	if (!copy->keeps_parents) {
		source->name = path_clean(text);
		return 0;
	}
	source->text = path_clean(pivot ? pivot : text);
	*(pivot ? pivot : text) = '\0';
	source->name = path_clean(text);
	if (!*source->text)
		free_pointer(&source->text);
	return source->text ? pattern_check(source->text, err) : 0;
}

static int read_source(struct copy *copy, const char *word, struct error *err)
{
	struct task *task = copy->task;
	struct copy_source *source = &copy->sources[copy->source_count++];
	const struct heredoc *heredoc = copy->heredoc_count < task->instruction->heredoc_count
						? &task->instruction->heredocs[copy->heredoc_count]
						: NULL;
	const bool is_heredoc = heredoc && same(word, heredoc->marker);
	autofree char *text = !is_heredoc ? task_expand(task, word, err)
			      : heredoc->literal
				      ? copy_string(heredoc->body)
				      : heredoc_expand(heredoc->body, &task->variables, err);

	/* ${NAME?} fails for a variable that the base may set. */
	task->is_uncertain |= !text && is_heredoc && task->stage->has_unknown_base;
	if (!text)
		return -1;
	copy->source_bytes += strlen(text);
	if (copy->source_bytes > MAX_DOCKERFILE)
		return fail(err, STATUS_INVALID,
			    "the source arguments exceed 1 MiB after variable substitution");
	if (!is_heredoc)
		return is_remote_source(text) ? read_url(copy, text, source, err)
					      : read_pattern(copy, text, source, err);
	*source = (struct copy_source){ .type = SOURCE_HEREDOC,
					.name = copy_string(heredoc->name),
					.text = take(text) };
	copy->heredoc_count++;
	return 0;
}

static int read_destination(struct copy *copy, const char *word, struct error *err)
{
	autofree char *given = task_expand(copy->task, word, err);

	if (!given)
		return -1;

	autofree char *path = task_path(copy->task, given);
	autofree char *name = tree_source_name(given);

	copy->destination = format_string(
		"%s%s", path, !same(path, "/") && (!*name || ends_with(given, "/")) ? "/" : "");
	return 0;
}

static int read_operands(struct copy *copy, struct error *err)
{
	const struct task *task = copy->task;
	autolist struct list words = { 0 };

	list_append(&words, &task->instruction->array);
	if (!words.count)
		words_split(task->instruction->text, task->build->file.escape, &words);
	if (words.count < 2)
		return fail(err, STATUS_INVALID, "expected a source and a destination");
	if (words.count - 1 > MAX_SOURCES)
		return too_many_sources(err);
	if (read_destination(copy, words.items[words.count - 1], err) < 0)
		return -1;
	copy->sources = allocate(words.count * sizeof *copy->sources);
	for (size_t i = 0; i + 1 < words.count; i++)
		if (read_source(copy, words.items[i], err) < 0)
			return -1;
	if (*copy->checksum && (copy->source_count > 1 || copy->sources->type != SOURCE_URL))
		return fail(err, STATUS_INVALID, "--checksum needs a URL as the only source");
	return 0;
}

/* As in Docker, a lone number is the group too, and an empty user or group is root. */
static int read_owner(struct copy *copy, struct error *err)
{
	autofree char *given = task_flag(copy->task, "chown", err);
	char *group = given;
	const char *user = strsep(&group, ":");

	if (!given)
		return -1;
	if (!group && consists_of(user, DIGITS, SIZE_MAX))
		group = given;
	copy->owner = group ? format_string("%s:%s", *user ? user : "0", *group ? group : "0")
			    : copy_string(user);
	return 0;
}

static int read_mode(struct copy *copy, struct error *err)
{
	copy->mode = task_flag(copy->task, "chmod", err);
	if (!copy->mode)
		return -1;
	if (*copy->mode && !chmod_apply(copy->mode, &(mode_t){ 0 }))
		return fail(err, STATUS_INVALID,
			    "--chmod=%.40s is invalid; expected a mode such as 755 or u=rwX,go=rX",
			    copy->mode);
	return 0;
}

static int read_excluded(struct copy *copy, struct error *err)
{
	const struct list *flags = &copy->task->instruction->flags;

	items_each(flag, flags->items, flags->count) {
		if (!starts_with(*flag, "exclude="))
			continue;

		autofree char *pattern = task_expand(copy->task, strchr(*flag, '=') + 1, err);

		if (!pattern || ignore_add(&copy->excluded, pattern, err) < 0)
			return fail_context(err, "--exclude");
	}
	return 0;
}

/* --link only changes how Docker stores and caches layers, which a template does not have. */
static int read_switches(struct copy *copy, struct error *err)
{
	struct task *task = copy->task;

	copy->unpacks_files = task->instruction->keyword == KEYWORD_ADD;
	if (task_boolean_flag(task, "link", &(bool){ false }, err) < 0 ||
	    task_boolean_flag(task, "parents", &copy->keeps_parents, err) < 0 ||
	    task_boolean_flag(task, "keep-git-dir", &copy->keeps_git_dir, err) < 0 ||
	    task_boolean_flag(task, "unpack", &copy->unpacks_files, err) < 0)
		return -1;
	return task_boolean_flag(task, "unpack", &copy->unpacks_urls, err);
}

/* A check goes on after an invalid flag, unless the operands cannot be understood without it. */
static int read_flags(struct copy *copy, struct error *err)
{
	static int (*const readers[])(struct copy *, struct error *) = { read_owner, read_mode,
									 read_excluded,
									 read_switches };
	struct task *task = copy->task;

	for (size_t i = 0; i < COUNT(readers); i++) {
		if (readers[i](copy, err) < 0 && task_fail(task, err) < 0)
			return -1;
		task->is_uncertain = false;
	}

	autofree char *from = task_flag(task, "from", err);

	copy->checksum = from ? task_flag(task, "checksum", err) : NULL;
	return copy->checksum ? origin_open(&copy->origin, task, from, err) : -1;
}

static int describe_files(struct copy *copy, struct error *err)
{
	if (match_sources(copy, err) < 0)
		return -1;
	items_each(source, copy->sources, copy->source_count) {
		items_each(path, source->paths.items, source->paths.count) {
			const struct origin_files files = files_of(copy, source, *path);

			if (origin_describe(&copy->origin, &files, err) < 0 &&
			    task_fail(copy->task, err) < 0)
				return -1;
		}
	}
	return 0;
}

/* Unless a checksum fixes the contents, only downloading them shows whether they have changed. */
static int describe_download(const struct copy *copy, struct download *download, struct buf *recipe,
			     struct error *err)
{
	const struct remote_source *source = &download->source;

	if (!remote_source_is_pinned(source) &&
	    download_fetch(download, copy->task->build, copy->keeps_git_dir, err) < 0)
		return -1;
	recipe_add(recipe, source->url);
	recipe_add(recipe, source->revision);
	recipe_add(recipe, source->subdir);
	recipe_add(recipe, source->checksum);
	recipe_add(recipe, download->digest);
	return 0;
}

static int write_recipe(struct copy *copy, struct buf *recipe, struct error *err)
{
	buf_printf(recipe, "COPY %d %d %d %zu ", copy->keeps_git_dir, copy->unpacks_files,
		   copy->unpacks_urls, copy->excluded.count);
	items_each(pattern, copy->excluded.patterns, copy->excluded.count) {
		buf_add_string(recipe, pattern->is_exception ? "!" : "-");
		recipe_add(recipe, pattern->text);
	}
	recipe_add(recipe, copy->destination);
	recipe_add(recipe, copy->owner);
	recipe_add(recipe, copy->mode);
	recipe_add(recipe, origin_identity(&copy->origin));
	items_each(source, copy->sources, copy->source_count) {
		buf_printf(recipe, "source %u ", source->type);
		recipe_add(recipe, source->name);
		recipe_add(recipe, source->text);
		if (source->download && describe_download(copy, source->download, recipe, err) < 0)
			return -1;
	}
	return 0;
}

int do_copy(struct task *task, struct error *err)
{
	CLEANUP(copy_free) struct copy copy = { .task = task };
	struct step step = { .offline = true, .work = copy_all, .context = &copy };

	if (read_flags(&copy, err) < 0 || read_operands(&copy, err) < 0 ||
	    (copy.origin.context && describe_files(&copy, err) < 0))
		return -1;
	if (task->build->pass == PASS_BUILD && write_recipe(&copy, &step.recipe, err) < 0) {
		buf_free(&step.recipe);
		return -1;
	}
	return step_run(task->build, task->stage, &step, err);
}
