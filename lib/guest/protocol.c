#include "guest/protocol.h"

#include <errno.h>

#include "base/text.h"

size_t protocol_begin_request(struct buf *out, enum frame_type type)
{
	const size_t frame_start = frame_begin(out, type);

	field_add_number(out, FIELD_VERSION, PROTOCOL_VERSION);
	return frame_start;
}

void protocol_add_close(struct buf *out, enum stream stream)
{
	const size_t frame_start = frame_begin(out, FRAME_CLOSE);

	field_add_number(out, FIELD_STREAM, stream);
	frame_end(out, frame_start);
}

void protocol_return_credit(struct buf *out, enum stream stream, size_t *owed, size_t size)
{
	*owed += size;
	if (*owed < CREDIT_WINDOW / 4)
		return;

	const size_t frame_start = frame_begin(out, FRAME_CREDIT);

	field_add_number(out, FIELD_STREAM, stream);
	field_add_number(out, FIELD_COUNT, *owed);
	frame_end(out, frame_start);
	*owed = 0;
}

void protocol_add_acceptance(struct buf *out, uint64_t flags)
{
	const size_t frame_start = frame_begin(out, FRAME_ACCEPTED);

	field_add_number(out, FIELD_VERSION, PROTOCOL_VERSION);
	field_add_number(out, FIELD_FLAGS, flags);
	frame_end(out, frame_start);
}

void protocol_add_refusal(struct buf *out, const struct error *err)
{
	const size_t frame_start = frame_begin(out, FRAME_REFUSED);

	field_add_number(out, FIELD_STATUS, err->status);
	field_add_string(out, FIELD_MESSAGE, err->text);
	field_add_number(out, FIELD_CAUSE, (uint64_t)err->cause);
	field_add_string(out, FIELD_REASON, err->reason ? reason_name(err->reason) : "");
	frame_end(out, frame_start);
}

bool protocol_allows_cause(uint64_t cause)
{
	static const uint8_t allowed[] = {
		E2BIG,	EACCES,	 EBUSY,	    ECONNREFUSED, EDQUOT,	EEXIST, EFBIG,	 EINVAL,
		EIO,	EISDIR,	 ELOOP,	    EMLINK,	  ENAMETOOLONG, ENOENT, ENOEXEC, ENOMEM,
		ENOSPC, ENOTDIR, ENOTEMPTY, ENXIO,	  EPERM,	EROFS,	ETXTBSY, EXDEV,
	};

	for (size_t i = 0; i < COUNT(allowed); i++)
		if (cause == allowed[i])
			return true;
	return false;
}

/*
 * REASON_NO_SUCH_USER is the only reason code that the host accepts from a guest. The agents of
 * release 0.1.0, which still run in saved VMs, send no reason code. Matching their message is safe,
 * because it can no longer change.
 */
static bool is_no_such_user(const struct frame *refusal, const char *message)
{
	autofree char *reason = field_string(refusal, FIELD_REASON);

	return reason ? reason_from_name(reason) == REASON_NO_SUCH_USER
		      : message && starts_with(message, "no user ");
}

int protocol_read_refusal(const struct frame *frame, struct error *err)
{
	/* The guest is untrusted, so any other status becomes STATUS_FAILED. */
	static const enum status allowed_statuses[] = { STATUS_INVALID,	   STATUS_NOT_FOUND,
							STATUS_CONFLICT,   STATUS_DENIED,
							STATUS_CANNOT_RUN, STATUS_NO_COMMAND };
	autofree char *message = field_string(frame, FIELD_MESSAGE);
	const uint64_t cause = field_number(frame, FIELD_CAUSE);
	enum status status = STATUS_FAILED;

	for (size_t i = 0; i < COUNT(allowed_statuses); i++)
		if (field_number(frame, FIELD_STATUS) == allowed_statuses[i])
			status = allowed_statuses[i];
	error_set(err, status, "%s",
		  message && *message ? message : "the guest agent refused the request");
	error_set_cause(err, protocol_allows_cause(cause) ? (int)cause : 0);
	error_set_reason(err, is_no_such_user(frame, message) ? REASON_NO_SUCH_USER : REASON_NONE);
	return -1;
}
