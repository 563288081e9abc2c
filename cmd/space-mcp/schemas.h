/* JSON Schemas from tables, so that what a model is told is also what its calls are held to. */
#pragma once

#include "server.h"

enum kind {
	TEXT,
	NAME,
	PATH_NAME,
	SCRIPT,
	ENCODING,
	SIGNAL,
	TRUTH,
	COUNTER,
	DURATION,
	LENGTH,
	BROOD,
	STRINGS,
	HOSTS,
	VARIABLES,
	OBJECTS,
};

enum need {
	OPTIONAL,
	REQUIRED,
};

struct field {
	const char *name;
	enum kind kind;
	enum need need;
	const char *description; /* may be null */
};

/* Returns TEXT with each {KEY} replaced by its value among the FACTS. */
char *fill_in(const char *text, const struct list *facts);
/* Of an object with these FIELDS, which end with a null name, and no others. */
struct json *schema_of(const struct field *fields, const struct server_options *options,
		       const struct list *facts);
