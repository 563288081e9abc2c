#include "remote/request.h"

#include <stdlib.h>

/* More arguments than this would not fit in the usual limit of execve(2). */
#define MAX_ARGUMENTS 262144

struct remote_input *remote_request_add_input(struct remote_request *request, const char *name)
{
	request->inputs =
		reallocate(request->inputs, request->input_count + 1, sizeof *request->inputs);
	request->inputs[request->input_count] = (struct remote_input){ .name = copy_string(name) };
	return &request->inputs[request->input_count++];
}

void remote_add_size_fields(struct buf *out, struct winsize size)
{
	field_add_number(out, REMOTE_FIELD_ROWS, size.ws_row);
	field_add_number(out, REMOTE_FIELD_COLUMNS, size.ws_col);
}

struct winsize remote_read_size(const struct frame *frame)
{
	return (struct winsize){ .ws_row = (uint16_t)field_number(frame, REMOTE_FIELD_ROWS),
				 .ws_col = (uint16_t)field_number(frame, REMOTE_FIELD_COLUMNS) };
}

static void write_input(const struct remote_input *input, struct buf *out)
{
	const size_t field_start = frame_begin(out, REMOTE_FIELD_INPUT);

	field_add_string(out, REMOTE_FIELD_NAME, input->name);
	if (input->failure)
		remote_add_error_fields(out, input->failure);
	else
		frame_add(out, REMOTE_FIELD_DATA, input->value.data, input->value.size);
	frame_end(out, field_start);
}

int remote_request_write(const struct remote_request *request, struct buf *out, struct error *err)
{
	const size_t frame_start = frame_begin(out, REMOTE_START);

	field_add_string(out, REMOTE_FIELD_TOOL, request->tool);
	field_add_string(out, REMOTE_FIELD_SCOPE, request->scope);
	field_add_string(out, REMOTE_FIELD_WAKE, request->wake);
	field_add_number(out, REMOTE_FIELD_TERMINALS, request->terminals);
	field_add_number(out, REMOTE_FIELD_ONE_OUTPUT, request->has_one_output);
	remote_add_size_fields(out, request->size);
	field_add_list(out, REMOTE_FIELD_ARGUMENT, &request->arguments);
	items_each(input, request->inputs, request->input_count)
		write_input(input, out);
	frame_end(out, frame_start);
	if (out->size - frame_start > MAX_REMOTE_START ||
	    request->input_count > MAX_REMOTE_INPUTS || request->arguments.count > MAX_ARGUMENTS)
		return fail(err, STATUS_INVALID,
			    "the command is too large for the server; the limits are %d arguments, "
			    "%d files and environment variables, and %s in all",
			    MAX_ARGUMENTS, MAX_REMOTE_INPUTS, format_size(MAX_REMOTE_START).text);
	return 0;
}

static int read_input(const struct frame *field, struct remote_request *request, struct error *err)
{
	autofree char *name = field_string(field, REMOTE_FIELD_NAME);
	struct frame data;

	if (!name || request->input_count == MAX_REMOTE_INPUTS)
		return remote_violation(err);

	struct remote_input *input = remote_request_add_input(request, name);

	if (field_find(field, REMOTE_FIELD_DATA, &data)) {
		buf_add(&input->value, data.data, data.size);
	} else {
		input->failure = allocate(sizeof *input->failure);
		remote_read_error(field, input->failure);
	}
	return 0;
}

int remote_request_read(const struct frame *frame, struct remote_request *request,
			struct error *err)
{
	struct frame field;

	*request = (struct remote_request){
		.tool = field_string(frame, REMOTE_FIELD_TOOL),
		.scope = field_string(frame, REMOTE_FIELD_SCOPE),
		.wake = field_string(frame, REMOTE_FIELD_WAKE),
		.terminals = (unsigned)field_number(frame, REMOTE_FIELD_TERMINALS),
		.has_one_output = field_number(frame, REMOTE_FIELD_ONE_OUTPUT),
		.size = remote_read_size(frame),
	};
	for (size_t at = 0; frame_peek(frame->data + at, frame->size - at, frame->size, &field) > 0;
	     at += frame_total_size(&field)) {
		if (field.type == REMOTE_FIELD_INPUT && read_input(&field, request, err) < 0)
			return -1;
		if (field.type == REMOTE_FIELD_ARGUMENT)
			list_adopt(&request->arguments, copy_bytes(field.data, field.size));
		if (request->arguments.count > MAX_ARGUMENTS)
			return remote_violation(err);
	}
	return request->tool ? 0 : remote_violation(err);
}

void remote_request_free(struct remote_request *request)
{
	items_each(input, request->inputs, request->input_count) {
		free(input->name);
		free(input->failure);
		buf_wipe(&input->value);
	}
	free(request->inputs);
	free(request->tool);
	free(request->scope);
	free(request->wake);
	list_wipe(&request->arguments);
	*request = (struct remote_request){ 0 };
}
