/* Fuzzes the Dockerfile parser and its word expansion. Any input after a NUL is a .dockerignore. */
#include "fuzz.h"

#include <string.h>
#include <sys/stat.h>

#include "dockerfile/chmod.h"
#include "dockerfile/dockerfile.h"
#include "dockerfile/ignore.h"
#include "dockerfile/remote_source.h"
#include "dockerfile/run_mount.h"

static bool record_expanded(char *expanded, const struct error *err, struct buf *transcript)
{
	autofree char *text = expanded;

	holds(text ? strlen(text) <= MAX_DOCKERFILE : err->status == STATUS_INVALID);
	buf_printf(transcript, "%s\n", text ? text : "");
	return text;
}

/* Every word is also tried as each kind of value that a flag or a source can have. */
static void parse_as_values(const char *word)
{
	const char *value = strchr(word, '=') ? strchr(word, '=') + 1 : word;
	CLEANUP(run_mount_free) struct run_mount mount = { 0 };
	CLEANUP(remote_source_free) struct remote_source source = { 0 };
	autolist struct list options = { 0 };
	mode_t mode = S_IFDIR | 0750;

	run_mount_split(value, &options);
	if (run_mount_parse(&options, &mount, NULL) == 0)
		holds(*mount.target || *mount.env || mount.type == RUN_MOUNT_SSH);
	if (is_remote_source(word) && remote_source_parse(word, "", &source, NULL) == 0)
		holds(!strchr(source.file_name, '/') && !same(source.file_name, ".."));
	chmod_apply(value, &mode);
	holds(S_ISDIR(mode));
}

static bool expand(const struct instruction *instruction, char escape, struct list *variables,
		   struct buf *transcript)
{
	autolist struct list words = { 0 };
	struct error err;
	bool valid = true;

	buf_printf(transcript, "%zu %s\n", instruction->line, instruction->name);
	words_split(instruction->text, escape, &words);
	list_append(&words, &instruction->flags);
	list_append(&words, &instruction->array);
	for (size_t i = 0; i < words.count; i++) {
		char *word = word_expand(words.items[i], escape, variables, &err);

		if (word)
			parse_as_values(word);
		if (word && instruction->keyword == KEYWORD_ENV && strchr(word, '=') &&
		    strlen(word) < 256)
			pairs_set(variables, word);
		valid &= record_expanded(word, &err, transcript);
	}
	for (size_t i = 0; i < instruction->heredoc_count; i++)
		valid &= record_expanded(
			heredoc_expand(instruction->heredocs[i].body, variables, &err), &err,
			transcript);
	return valid;
}

static bool read_dockerfile(const struct buf *text, struct buf *transcript)
{
	autodockerfile struct dockerfile file;
	autolist struct list variables = { 0 };
	autoproblems struct problems problems = { 0 };

	dockerfile_parse("Dockerfile", text, &file, &problems);

	bool valid = !problems.count;

	items_each(problem, problems.items, problems.count) {
		holds(problem->error.status == STATUS_INVALID);
		holds(starts_with(problem->error.text, "Dockerfile:") ||
		      same(problem->error.text, "Dockerfile has no FROM instruction"));
		buf_add_string(transcript, problem->error.text);
	}
	for (size_t i = 0; i < file.count; i++)
		valid &= expand(&file.instructions[i], file.escape, &variables, transcript);
	return valid;
}

static void check_with_crlf(const char *text, const struct buf *transcript)
{
	autobuf struct buf saved = { 0 };
	autobuf struct buf again = { 0 };

	for (; *text; text++) {
		buf_add(&saved, "\r", *text == '\n');
		buf_add(&saved, text, 1);
	}
	read_dockerfile(&saved, &again);
	holds(same_bytes(transcript, &again));
}

/* The lines serve both as patterns and as the paths that the patterns are matched against. */
static bool read_ignore(const struct buf *text)
{
	CLEANUP(ignore_free) struct ignore ignore = { 0 };
	autolist struct list lines = { 0 };
	struct error err;

	if (text_lines(text, &lines, &err) < 0 || ignore_parse("ignore", &lines, &ignore, &err) < 0)
		return false;
	for (size_t i = 0; i < lines.count && i < 8; i++) {
		autofree char *path = path_clean(lines.items[i]);
		autofree char *framed = format_string("/%s/", path);

		holds(!*path ||
		      !(strstr(framed, "/../") || strstr(framed, "/./") || strstr(framed, "//")));
		if (strlen(path) < 256)
			ignore_matches(&ignore, path);
	}
	return true;
}

bool fuzz(const struct buf *input)
{
	autofree char *text = copy_bytes(input->data, input->size);
	const size_t size = strlen(text);
	autobuf struct buf transcript = { 0 };
	const bool valid =
		read_dockerfile(&(struct buf){ .data = text, .size = size }, &transcript);

	if (!strchr(text, '\r'))
		check_with_crlf(text, &transcript);
	if (size == input->size)
		return valid;
	return read_ignore(
		       &(struct buf){ .data = text + size + 1, .size = input->size - size - 1 }) &&
	       valid;
}
