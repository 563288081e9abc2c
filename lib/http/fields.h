/* Header or trailer fields, in their order and their case. All zeros is none. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

#define HTTP_MAX_HEAD (64 << 10)

struct fields {
	struct buf text; /* NAME, NUL, VALUE, NUL, ... */
	size_t count;
};

/* Valid until the fields change. */
struct field {
	const char *name, *value;
};

#define fields_each(field, fields) for (struct field field = { 0 }; fields_next(fields, &(field));)

bool fields_next(const struct fields *fields, struct field *field);
void fields_free(struct fields *fields);

/* Returns false, adding nothing, for a name or a value that HTTP forbids, or past HTTP_MAX_HEAD. */
bool fields_add_bytes(struct fields *fields, const char *name, size_t name_size, const char *value,
		      size_t value_size);
void fields_add(struct fields *fields, const char *name, const char *value);

/* Names are compared without regard to case. */
const char *fields_get(const struct fields *fields, const char *name); /* the first, or NULL */
size_t fields_count(const struct fields *fields, const char *name);
/* Whether any field of that name has TOKEN in its comma-separated list. */
bool fields_have_token(const struct fields *fields, const char *name, const char *token);

void fields_remove_if(struct fields *fields,
		      bool (*unwanted)(const char *name, const void *context), const void *context);
void fields_remove(struct fields *fields, const char *name);

/* Appends them as HTTP/1 lines, and the empty line after them. */
void fields_write(struct buf *out, const struct fields *fields);

bool http_is_token(const char *bytes, size_t size);
