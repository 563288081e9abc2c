#include "summary.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/cli.h"
#include "guest_work.h"
#include "json/build.h"

#define MAX_LINES "20"
#define MAX_LINE_BYTES 200

/* Adds no lines if git fails, as the branch is there with or without its summary. */
static void add_lines(const struct summary *summary, const char *const *arguments,
		      struct list *lines)
{
	autofree char *text = git_output(
		summary->repository, arguments,
		&(struct child_options){ .prepare = limit_resources, .max_output = MIB }, NULL);
	autolist struct list raw = { 0 };

	list_split(&raw, text ? text : "", "\n");
	items_each(line, raw.items, raw.count) {
		autobuf struct buf escaped = { 0 };
		const char *start = trim(*line);

		text_escape(&escaped, start, strnlen(start, MAX_LINE_BYTES));
		list_add(lines, buf_string(&escaped));
	}
}

/* Appends TEXT as one word for a shell. */
static void add_quoted(struct buf *out, const char *text)
{
	buf_add_string(out, "'");
	for (; *text; text++)
		buf_printf(out, *text == '\'' ? "'\\''" : "%c", *text);
	buf_add_string(out, "'");
}

static void print_text(FILE *stream, const struct summary *summary, const struct list *commits,
		       const struct list *files)
{
	const struct repository *repository = summary->repository;
	autobuf struct buf place = { 0 };

	text_escape(&place, repository->top, strlen(repository->top));
	fprintf(stream, "%s%s%s:\n", summary->branch, summary->is_nested ? " in " : "",
		summary->is_nested ? buf_string(&place) : "");
	items_each(line, commits->items, commits->count)
		fprintf(stream, "  %s\n", *line);
	items_each(line, files->items, files->count)
		fprintf(stream, "  %s\n", *line);
	if (repository->is_private) {
		autobuf struct buf git_dir = { 0 };

		add_quoted(&git_dir, repository->git_dir);
		fprintf(stream, "To apply these changes, run in %s:\n", buf_string(&place));
		fprintf(stream,
			"  git --git-dir=%1$s diff-tree -p --binary %2$.12s %3$.12s | git --git-dir=%1$s apply && space-agent push %4$s\n",
			buf_string(&git_dir), summary->base ? summary->base : "HEAD",
			summary->commit, summary->attempt_name);
	}
}

void summary_print(FILE *stream, const struct summary *summary)
{
	const char *base = summary->base ? summary->base : "HEAD";
	autolist struct list commits = { 0 };
	autolist struct list files = { 0 };

	/* These plumbing commands run no program that attributes or signatures could select. */
	add_lines(summary,
		  ARGV("rev-list", "--oneline", ("--max-count=" MAX_LINES), summary->commit,
		       "--not", base),
		  &commits);
	add_lines(summary,
		  ARGV("diff-tree", "-r", "--no-ext-diff", "--no-textconv", "--stat=76",
		       ("--stat-count=" MAX_LINES), base, summary->commit),
		  &files);
	if (!cli_wants_json()) {
		print_text(stream, summary, &commits, &files);
		return;
	}

	autojson struct json *object =
		OBJECT({ "branch", json_of_string(summary->branch) },
		       { "commit", json_of_string(summary->commit) },
		       { "base", json_of_string(summary->base) },
		       { "git_dir", json_of_string(summary->repository->git_dir) },
		       { "commits", json_of_list(&commits) }, { "files", json_of_list(&files) });
	autobuf struct buf line = { 0 };

	json_write(&line, object);
	fprintf(stream, "%s\n", buf_string(&line));
}
