/*
 * Builds JSON Schemas from tables. The same schema describes a tool to the model and validates the
 * model's calls, so the two cannot disagree.
 */
#pragma once

#include "server.h"

enum schema_type {
	TYPE_STRING,
	TYPE_NAME,
	TYPE_PATH,
	TYPE_SCRIPT,
	TYPE_NONEMPTY_STRING,
	TYPE_ENCODING,
	TYPE_SIGNAL,
	TYPE_BOOLEAN,
	TYPE_UNSIGNED,
	TYPE_SECONDS,
	TYPE_READ_LENGTH,
	TYPE_FORK_COUNT,
	TYPE_DEPTH,
	TYPE_PORT,
	TYPE_STRING_ARRAY,
	TYPE_HOST_ARRAY,
	TYPE_ENVIRONMENT,
	TYPE_OBJECT_ARRAY,
};

enum field_presence {
	OPTIONAL,
	REQUIRED,
};

struct schema_property {
	const char *name;
	enum schema_type type;
	enum field_presence presence;
	const char *description; /* may be null */
};

/*
 * Returns a copy of TEXT with each {KEY} replaced by its value in PLACEHOLDERS, which is a list of
 * KEY=VALUE strings.
 */
char *expand_placeholders(const char *text, const struct list *placeholders);
/*
 * Returns the schema of an object that has these FIELDS and no others. FIELDS ends with a null
 * name.
 */
struct json *schema_of_object(const struct schema_property *fields,
			      const struct server_options *options,
			      const struct list *placeholders);
