/*
 * space-backup: writes the whole store as one stream while its sandboxes run, and restores such
 * streams. A backup copies the store with reflinks (capture.c) and sends that copy (send.c). A
 * restore builds the copy again (receive.c) and moves it into the store (install.c).
 */
#include "extent_index.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/process.h"
#include "cli/cli.h"
#include "filestream/tree.h"
#include "record/names.h"
#include "store/audit.h"
#include "store/caller.h"
#include "transfer/cleanup_process.h"
#include "vault/vault.h"
#include "json/build.h"

struct job {
	const char *since, *sandbox, *name;
	bool verify, restore;
	struct store store;
};

#define FIELD(member) offsetof(struct job, member)

static const struct option_spec specs[] = {
	{ 0, "since", "BACKUP", set_text, FIELD(since),
	  "write only the changes since a backup, which is an ID, last or full" },
	{ 0, "verify", NULL, set_flag, FIELD(verify), "check backups without restoring them" },
	{ 0, "restore", NULL, set_flag, FIELD(restore),
	  "fill a new store from a full backup and any later ones" },
	{ 0, "sandbox", "SANDBOX", set_text, FIELD(sandbox),
	  "restore only this sandbox, into any store" },
	{ 0, "name", "NAME", set_text, FIELD(name), "give that sandbox this name and a new ID" },
	{ 0 },
};

static int write_backup(const struct job *job, struct error *err)
{
	const struct store *store = &job->store;
	autoextentindex struct extent_index earlier = { 0 }, index = { 0 };
	autostaging struct staging tree = { 0 };
	CLEANUP(writer_free) struct writer writer = { 0 };
	autojson struct json *record = audit_record_new("store.backup", "/", NULL, NULL);
	char id[ID_SIZE], since[ID_SIZE];
	size_t left_out = 0;

	id_generate(id, "");
	json_add_string(record, "detail", id);
	if ((job->since && extent_index_load(store, job->since, &earlier, since, err) < 0) ||
	    audit_write(store, record, err) < 0 || staging_open(&tree, store, NULL, err) < 0 ||
	    capture_store(store, tree.dir, &left_out, err) < 0 ||
	    writer_open(&writer, STDOUT_FILENO, err) < 0)
		return -1;
	writer_prefer_speed(&writer);
	if (writer_add_json(&writer, EXPORT_FRAME_DESCRIPTION,
			    OBJECT({ "kind", json_of_string("backup") },
				   { "id", json_of_string(id) },
				   { "since", job->since ? json_of_string(since) : NULL },
				   { "created_at", json_copy_field(record, "time") },
				   { "store_format", json_of_number(STORE_FORMAT) }),
			    err) < 0 ||
	    send_tree(&writer, tree.dir, &earlier, &index, err) < 0 || writer_end(&writer, err) < 0)
		return -1;
	if (sync_output(STDOUT_FILENO) < 0)
		return fail_errno(err, "cannot write the stream");
	if (extent_index_save(store, id, !job->since, &index, err) < 0)
		return -1;
	cli_warn(
		"wrote the backup %s; it does not have vault.key, so keep a copy of that file elsewhere",
		id);
	return left_out ? fail(err, STATUS_FAILED,
			       "the backup is valid, but lacks %zu of the sandboxes", left_out)
			: 0;
}

static void print_backup(const struct received_backup *backup)
{
	const struct json *description = backup->description;
	autojson struct json *row =
		OBJECT({ "id", json_copy_field(description, "id") },
		       { "created_at", json_of_time(json_time(description, "created_at")) },
		       { "since", json_copy_field(description, "since") });

	if (cli_wants_json())
		cli_print_json(row);
	else
		printf("%s\t%s\t%s\n", json_string(row, "id", ""),
		       json_string(row, "created_at", "-"), json_string(row, "since", "-"));
}

/* Sets LATEST to the last of the backups in PATHS. Without a STORE, it only verifies and prints
 * them. */
static int receive_all(const struct store *store, const char *const *paths,
		       struct received_backup *latest, struct error *err)
{
	for (; *paths; paths++) {
		const bool is_input = same(*paths, "-");
		autoclose int file = is_input ? -1 : file_open(AT_FDCWD, *paths, O_RDONLY, err);
		autoreceivedbackup struct received_backup earlier = *latest;

		*latest = (struct received_backup){ 0 };
		if (!is_input && file < 0)
			return -1;
		if (receive_backup(store, is_input ? STDIN_FILENO : file, &earlier, latest, err) <
		    0)
			return is_input ? -1 : fail_context(err, "%s", *paths);
		if (!store)
			print_backup(latest);
	}
	return 0;
}

static void report_secrets(const struct store *store)
{
	autolist struct list names = { 0 };
	autovaultkey struct vault_key key = { 0 };
	size_t unusable = 0;
	struct error err;
	const bool has_key = vault_key_load(&key, &err) == 0;

	vault_list(store, &names, &err);
	items_each(name, names.items, names.count) {
		autovaultentry struct vault_entry entry = { 0 };
		CLEANUP(buf_wipe) struct buf value = { 0 };
		struct scope scope;

		unusable += !has_key || !scoped_name_split(*name, &scope) ||
			    vault_load(store, *name, &scope, &entry, &err) < 0 ||
			    vault_decrypt(&key, &entry, &value, &err) < 0;
	}
	if (unusable)
		cli_warn(
			"a backup does not have vault.key; %zu of %zu secrets are unusable until you restore that file",
			unusable, names.count);
	else
		cli_warn("a backup does not have vault.key, but no restored secret lacks its key");
}

static int restore(const struct job *job, const char *const *paths, struct error *err)
{
	const struct store *store = &job->store;
	autoreceivedbackup struct received_backup backup = { 0 };
	char id[ID_SIZE];

	if ((job->name && name_check(job->name, err) < 0) ||
	    (!job->sandbox && install_check_store(store, err) < 0) ||
	    receive_all(store, paths, &backup, err) < 0)
		return -1;
	if (!job->sandbox) {
		if (install_store(store, &backup, err) < 0)
			return -1;
		report_secrets(store);
		return 0;
	}
	if (install_one_sandbox(store, &backup.tree, job->sandbox, job->name, id, err) < 0)
		return -1;

	autojson struct json *row = OBJECT({ "id", json_of_string(id) });

	if (cli_wants_json())
		cli_print_json(row);
	else
		puts(id);
	return 0;
}

static int run(struct job *job, const char *const *paths, struct error *err)
{
	autoreceivedbackup struct received_backup backup = { 0 };

	if (require_root(err) < 0 || caller_require_unconfined(err) < 0)
		return -1;
	if (job->verify)
		return receive_all(NULL, paths, &backup, err);
	if (store_open(&job->store, NULL, err) < 0 || cleanup_process_start(err) < 0)
		return -1;
	return job->restore ? restore(job, paths, err) : write_backup(job, err);
}

int main(int argc, char **argv)
{
	static struct job job;
	const struct cli_tool tool = {
		.name = "space-backup",
		.operands = "[FILE]...",
		.summary =
			"Write a backup of the whole store to stdout while its sandboxes run. With --verify or\n"
			"--restore, read the backups in the FILEs, oldest first, or one backup on stdin.",
		.example = "space-backup >/backup/space.full",
		.groups = { { specs, &job } },
		.max_operands = ANY_NUMBER,
	};
	const char *const *operands = (const char *const *)cli_parse(&tool, argc, argv);
	const bool reads = job.verify || job.restore;
	struct error err;

	if (job.verify + job.restore + (job.since != NULL) > 1)
		cli_usage_error("use only one of --since, --verify and --restore");
	if ((job.sandbox && !job.restore) || (job.name && !job.sandbox))
		cli_usage_error("--sandbox needs --restore, and --name needs --sandbox");
	if (*operands && !reads)
		cli_usage_error(
			"a FILE needs --verify or --restore; a new backup goes to standard output");
	if (!*operands && isatty(reads ? STDIN_FILENO : STDOUT_FILENO))
		cli_usage_error("standard %s is a terminal; use a file or a pipe",
				reads ? "input" : "output");
	/* A closed pipe must not kill this process before it removes its copy of the store. */
	signal(SIGPIPE, SIG_IGN);
	return cli_finish(
		run(&job, *operands ? operands : ARGV("-"), &err) < 0 ? cli_report_error(&err) : 0);
}
