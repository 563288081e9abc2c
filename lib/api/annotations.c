#include "api/annotations.h"

#include <inttypes.h>

#include "base/text.h"
#include "json/build.h"
#include "json/mapping.h"

struct wake_triggers wake_triggers_load(const struct json *annotations)
{
	autolist struct list uses = { 0 };

	json_list(annotations, WAKE_ON_ANNOTATION, &uses);
	return (struct wake_triggers){ .access = list_has(&uses, "access"),
				       .command = list_has(&uses, "command"),
				       .is_set = json_get(annotations, WAKE_ON_ANNOTATION) };
}

struct json *wake_triggers_to_json(struct wake_triggers triggers)
{
	return STRING_ARRAY(triggers.access ? "access" : NULL, triggers.command ? "command" : NULL);
}

static const char *const visibility_names[] = { "private", "public" };
static const char *const state_names[] = { "open", "closed" };
static const struct json_codec json_as_visibility = JSON_ENUM(visibility_names);
static const struct json_codec json_as_state = JSON_ENUM(state_names);

#define EXPOSURE(member) JSON_MEMBER(struct port_exposure, member)

static const struct json_mapping exposure_mapping[] = {
	{ "port", &json_as_number, EXPOSURE(port) },
	{ "protocol", &json_as_text, EXPOSURE(protocol) },
	{ "visibility", &json_as_visibility, EXPOSURE(visibility) },
	{ "desired_state", &json_as_state, EXPOSURE(state) },
	{ "created_at", &json_as_optional_time, EXPOSURE(created_at) },
	{ "updated_at", &json_as_optional_time, EXPOSURE(updated_at) },
	{ 0 },
};

struct port_exposure port_exposure_load(const struct json *annotations, uint64_t port)
{
	autofree char *name = format_string(PORT_ANNOTATION "%" PRIu64, port);
	const struct json *value = json_get(annotations, name);
	struct port_exposure exposure = { .port = port,
					  .is_set = value && value->type == JSON_OBJECT };

	json_decode(exposure_mapping, value, &exposure, NULL);
	return exposure;
}

struct json *port_exposure_to_json(const struct port_exposure *exposure)
{
	return json_encode(exposure_mapping, exposure, json_new(JSON_OBJECT));
}
