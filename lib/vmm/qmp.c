#include "vmm/qmp.h"

#include <string.h>

#include "base/text.h"
#include "json/json.h"

static struct json *next_message(struct vmm *vmm, deadline_t deadline, struct error *err)
{
	struct buf *replies = &vmm->replies;
	const char *end;

	while (!(end = memchr(buf_string(replies), '\n', replies->size)))
		if (vmm_receive(vmm, deadline, err) < 0)
			return NULL;

	const size_t size = (size_t)(end - replies->data) + 1;
	struct json *message = json_parse(replies->data, size, err);

	buf_consume(replies, size);
	if (!message)
		error_set(err, STATUS_FAILED, "qemu sent an invalid QMP message");
	if (same(json_string(message, "event", ""), "BLOCK_IO_ERROR") &&
	    same(json_string(json_get(message, "data"), "action", ""), "stop"))
		vmm->write_failed = true;
	return message;
}

void qmp_read_events(struct vmm *vmm)
{
	while (memchr(buf_string(&vmm->replies), '\n', vmm->replies.size)) {
		struct json *message = next_message(vmm, 0, NULL);

		json_free(&message);
	}
}

/*
 * Sends a command and waits for its reply and, if MIGRATING, for the end of the migration. The two
 * can arrive in either order.
 */
static int call(struct vmm *vmm, const char *command, const char *arguments, bool migrating,
		struct error *err)
{
	const deadline_t deadline = deadline_in(VMM_REPLY_TIMEOUT);
	autobuf struct buf request = { 0 };

	buf_printf(&request, "{\"execute\":\"%s\",\"arguments\":%s}\n", command, arguments);
	if (vmm_send(vmm, &request, err) < 0)
		return -1;
	for (bool answered = false; !answered || migrating;) {
		autojson struct json *message = next_message(vmm, deadline, err);

		if (!message)
			return -1;
		if (json_get(message, "error"))
			return fail(err, STATUS_FAILED, "qemu: %s: %s", command,
				    json_string(json_get(message, "error"), "desc", "failed"));
		answered |= json_get(message, "return") != NULL;
		if (same(json_string(message, "event", ""), "MIGRATION") &&
		    same(json_string(json_get(message, "data"), "status", ""), "completed"))
			migrating = false;
	}
	qmp_read_events(vmm);
	return 0;
}

int qmp_execute(struct vmm *vmm, const char *command, const char *arguments, struct error *err)
{
	return call(vmm, command, arguments, false, err);
}

int qmp_load_state(struct vmm *vmm, int fd, struct error *err)
{
	autofree char *source = format_string("{\"uri\":\"fd:%d\"}", fd);

	if (qmp_execute(vmm, "migrate-set-capabilities",
			"{\"capabilities\":[{\"capability\":\"events\",\"state\":true}]}", err) < 0)
		return -1;
	/* If the load fails, QEMU exits. */
	return call(vmm, "migrate-incoming", source, true, err);
}
