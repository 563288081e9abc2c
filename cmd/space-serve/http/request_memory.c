/*
 * The memory that a request uses in the front end. It is charged to the caller before it is used.
 */
#include "request.h"

#include "base/units.h"

/* Every request may use this much without a reservation. More is reserved in steps of this size. */
#define MEMORY_STEP MIB
/* Text is held as received, parsed, decoded, and on its way to a tool or to the monitor. */
#define COPIES_OF_TEXT 5
/* The size of a parsed JSON value with its key, and of one copy of both. */
#define BYTES_PER_VALUE 256

uint64_t memory_for_text(uint64_t size)
{
	return COPIES_OF_TEXT * size;
}

uint64_t memory_for_json(const char *text, size_t size)
{
	uint64_t values = 0;
	bool in_string = false;

	for (size_t i = 0; i < size; i++) {
		if (in_string && text[i] == '\\')
			i++;
		else if (text[i] == '"')
			in_string = !in_string;
		else
			values +=
				!in_string && (text[i] == ',' || text[i] == '[' || text[i] == '{');
	}
	return memory_for_text(size) + BYTES_PER_VALUE * values;
}

int reserve_memory(struct request *request, uint64_t bytes, struct error *err)
{
	if (bytes <= MEMORY_STEP || bytes <= request->memory_reserved)
		return 0;
	if (!request->caller)
		return fail(err, STATUS_INVALID,
			    "the body is too large for a request with no token");

	const uint64_t wanted = round_up(bytes, MEMORY_STEP);
	autojson struct json *granted =
		monitor_call(request, VERB_RESERVE_MEMORY,
			     OBJECT({ "bytes", json_of_number(wanted) }), NULL, err);

	if (granted)
		request->memory_reserved = wanted;
	return granted ? 0 : -1;
}

int require_memory(struct request *request, uint64_t bytes)
{
	struct error err;

	request->memory_for_body = bytes;
	return reserve_memory(request, bytes, &err) < 0 ? refuse_with_error(request, &err) : 0;
}
