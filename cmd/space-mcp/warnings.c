#include "warnings.h"

#include <string.h>

#include "base/text.h"
#include "base/warning.h"
#include "record/annotations.h"
#include "record/state.h"

/*
 * This annotation holds the last reboot that was reported to a model, and which servers reported
 * it. It is stored with the sandbox, so that neither a restart of the server nor a boot by another
 * program can hide a reboot.
 */
#define REBOOT_ANNOTATION UNINHERITED_PREFIX "mcp-reboot"

#define PROCESSES_LOST_TEXT \
	"Its processes, including background commands, are gone, and so is any data that they " \
	"had not yet written to disk. Its disk is kept."

#define BOOT_FROM_DISK \
	"Call run with reboot=true to boot the sandbox from its disk, which keeps its files " \
	"but loses its processes, or use rollback."
#define REPAIR_DISK \
	"Call run with reboot=true to check and repair the disk, which ends the sandbox's " \
	"processes, or use rollback."

static const char *const remedies[REASON_COUNT] = {
	[REASON_RESTORE_FAILED] = BOOT_FROM_DISK,
	[REASON_MEMORY_DAMAGED] = BOOT_FROM_DISK,
	[REASON_DISK_FAILED] = REPAIR_DISK,
};

/* A worker carries out only one call, so these globals belong to that call. */
static struct json *warnings;
static bool relays_lost_processes;

static void add_warning(enum reason reason, const char *text)
{
	json_each(earlier, warnings)
		if (same(json_string(earlier, "message", ""), text))
			return;
	warnings = warnings ? warnings : json_new(JSON_ARRAY);
	json_add(warnings, NULL,
		 OBJECT({ "reason", reason ? json_of_string(reason_name(reason)) : NULL },
			{ "message", json_of_string(text) }));
}

/*
 * Receives the warnings of the space programs. It skips those that warnings_check_row() derives
 * from the sandbox's state, so that they are reported once, and in the same words for every call.
 */
static void relay_warning(enum reason reason, const char *text)
{
	if (reason != REASON_DISK_FAILED &&
	    (reason != REASON_PROCESSES_LOST || relays_lost_processes))
		add_warning(reason, text);
}

void warnings_begin(bool for_new_sandboxes)
{
	relays_lost_processes = for_new_sandboxes;
	warning_set_handler(relay_warning);
}

struct json *warnings_take(void)
{
	return take(warnings);
}

char *message_for_model(const struct sandbox *sandbox, enum reason reason, const char *text)
{
	autobuf struct buf message = { 0 };

	for (const char *id; *sandbox->id && (id = strstr(text, sandbox->id));
	     text = id + strlen(sandbox->id))
		buf_printf(&message, "%.*s%s", (int)(id - text), text, sandbox->name);
	buf_add_string(&message, text);
	if (remedies[reason])
		buf_printf(&message, ". %s", remedies[reason]);
	return copy_string(buf_string(&message));
}

/* Adds to SERVERS the instances of the servers that have reported the sandbox's last reboot. */
static void list_reporting_servers(const struct json *row, struct list *servers)
{
	const struct json *annotation = json_get(json_get(row, "notes"), REBOOT_ANNOTATION);

	if (json_time(annotation, "at") == json_time(row, "rebooted_at"))
		json_list(annotation, "told_by", servers);
}

/*
 * A server that was running at the time of the reboot reports it even if another server already
 * has, because each server may have a model of its own.
 */
static bool has_unreported_reboot(const struct server *server, const struct json *row)
{
	const uint64_t rebooted_at = json_time(row, "rebooted_at");
	autolist struct list servers = { 0 };

	list_reporting_servers(row, &servers);
	return rebooted_at && (!servers.count || (server->started_at <= rebooted_at &&
						  !list_has(&servers, server->instance)));
}

void warnings_check_row(const struct job *job, const struct json *row)
{
	const char *name = json_string(row, "name", "");
	const char *disk_error = json_string(row, "disk_error", NULL);
	autolist struct list texts = { 0 };

	if (has_unreported_reboot(job->server, row))
		list_adopt(&texts, format_string("%s was rebooted at %s (%s). " PROCESSES_LOST_TEXT,
						 name, json_string(row, "rebooted_at", ""),
						 json_string(row, "reboot_reason", "")));
	if (same(json_string(row, "state", ""), state_names[STATE_STOPPED]))
		list_adopt(
			&texts,
			format_string(
				"%s has stopped (%s), and will reboot when next used. " PROCESSES_LOST_TEXT,
				name, json_string(row, "reason", "")));
	for (size_t i = 0; i < texts.count; i++)
		add_warning(REASON_PROCESSES_LOST, texts.items[i]);
	if (json_true(row, "rescue")) {
		autofree char *text = format_string(
			"The operator has booted a rescue system in %s, so its files are not "
			"at their usual paths. Call run with reboot=true to boot the sandbox "
			"normally.",
			name);

		add_warning(REASON_NONE, text);
	}
	if (disk_error) {
		autofree char *text = format_string("The disk of %s has failed (%s). %s", name,
						    disk_error, REPAIR_DISK);

		add_warning(REASON_DISK_FAILED, text);
	}
}

/* A failure is ignored, since it only means that the reboot is reported again. */
static void mark_reboot_reported(const struct job *job, const struct json *row)
{
	autolist struct list servers = { 0 };
	struct json *annotation = OBJECT({ "at", json_copy_field(row, "rebooted_at") });

	list_reporting_servers(row, &servers);
	list_add(&servers, job->server->instance);
	json_add_list(annotation, "told_by", &servers);
	job_call(job,
		 CALL("set", job->sandbox.id,
		      { "input", OBJECT({ "notes", OBJECT({ REBOOT_ANNOTATION, annotation }) }) }),
		 &(struct error){ 0 });
}

void warnings_check_sandbox(const struct job *job)
{
	const char *id = job->sandbox.id;

	if (!*id)
		return;

	autofree char *subject = format_string("%s/" REBOOT_ANNOTATION, id);
	/*
	 * A cancelled call gets no lock. Nobody reads its result, so it must not mark the reboot.
	 */
	autoclose int lock = job_lock(job, subject, NULL);
	autoclose int dir = sandbox_open_dir(&job->server->store, id, NULL);
	autojson struct json *row = dir < 0 ? NULL : sandbox_describe(dir, id);

	if (!row)
		return;
	warnings_check_row(job, row);
	if (lock >= 0 && has_unreported_reboot(job->server, row))
		mark_reboot_reported(job, row);
}
