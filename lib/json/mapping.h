/*
 * Converts between JSON objects and C structs. A table with one row for each JSON field drives
 * validation, decoding and encoding:
 *
 *   static const struct json_mapping point_mapping[] = {
 *           { "x", &json_as_number, JSON_MEMBER(struct point, x), .max = 100 },
 *           { "label", &json_as_text, JSON_MEMBER(struct point, label), .flags = JSON_REQUIRED },
 *           { 0 },
 *   };
 *
 * A row without a member is only validated. The rows of a stored record are part of its format, so
 * a key must never change and a range must never become narrower.
 */
#pragma once

#include <stddef.h>

#include "json/json.h"

struct json_mapping;

/* How one C type is represented in JSON. */
struct json_codec {
	enum json_type type;
	bool nullable;
	size_t size; /* of the C type, or 0 for a char array of any size */
	/* VALUE has the right type, or is null if that is allowed. SIZE is the size of MEMBER. */
	int (*decode)(const struct json *value, void *member, size_t size, struct error *err);
	struct json *(*encode)(const void *member);
	void (*release)(void *member); /* null if the C type owns no memory */
	/* In place of the functions: the table of a struct, or the names of an enum's values. */
	const struct json_mapping *nested;
	const char *const *names;
	size_t name_count;
};

/* Initializes the codec of a struct that is represented as a JSON object. */
#define JSON_NESTED(c_type, table) \
	{ \
		.type = JSON_OBJECT, .size = sizeof(c_type), .nested = (table) \
	}

/* Initializes the codec of an enum, given the array of the names of its values. */
#define JSON_ENUM(array) \
	{ \
		.type = JSON_STRING, .size = sizeof(unsigned), .names = (array), \
		.name_count = COUNT(array) \
	}

/* In each codec that is described as optional, JSON null stands for zero, NULL or empty. */
extern const struct json_codec json_as_bool;		/* bool */
extern const struct json_codec json_as_number;		/* uint64_t */
extern const struct json_codec json_as_pid;		/* pid_t */
extern const struct json_codec json_as_optional_time;	/* uint64_t, in Unix milliseconds */
extern const struct json_codec json_as_text;		/* char[] */
extern const struct json_codec json_as_optional_text;	/* char[] */
extern const struct json_codec json_as_optional_string; /* char *, which the struct owns */
extern const struct json_codec json_as_list;		/* struct list, as an array of strings */
extern const struct json_codec json_as_pairs;		/* struct list of KEY=VALUE, as an object */
/* A struct json *, which the struct owns. */
extern const struct json_codec json_as_array, json_as_object, json_as_optional_object;

enum json_mapping_flags {
	JSON_REQUIRED = 1,    /* the field must be present */
	JSON_NOT_EMPTY = 2,   /* a string must not be empty */
	JSON_OR_ZERO = 4,     /* a number may also be 0, although `min` is higher */
	JSON_OMIT_ZERO = 8,   /* the field is not encoded if every byte of its member is 0 */
	JSON_DECODE_ONLY = 16 /* the field is never encoded */
};

struct json_mapping {
	const char *key; /* null in the row that ends a table */
	const struct json_codec *codec;
	size_t offset, size; /* set by JSON_MEMBER() */
	/* The range of a number. `max` also limits the entries of an array or object; 0 is no
	 * limit. */
	uint64_t min, max;
	int (*check)(const struct json *value, struct error *err); /* further validation, or null */
	unsigned flags; /* from enum json_mapping_flags */
	unsigned tag;	/* for the owner of the table */
};

#define JSON_MEMBER(type, member) \
	.offset = offsetof(type, member), .size = sizeof(typeof(((type *)NULL)->member))

/* Returns the row for KEY, or NULL. */
const struct json_mapping *json_mapping_find(const struct json_mapping *table, const char *key);

/* Validates VALUE, and stores it in the struct TARGET. The error starts with the key. */
int json_decode_field(const struct json_mapping *row, const struct json *value, void *target,
		      struct error *err);
/*
 * Decodes the fields of OBJECT that TABLE has, and ignores the others. Members whose fields are
 * missing keep their values. Every valid field is decoded even if another is invalid, and the first
 * error is returned, with STATUS_INVALID.
 */
int json_decode(const struct json_mapping *table, const struct json *object, void *target,
		struct error *err);
/* Like json_decode(), but a field that TABLE does not have is an error. */
int json_decode_strictly(const struct json_mapping *table, const struct json *object, void *target,
			 struct error *err);

/* Frees the memory that the members of the struct TARGET own, and leaves those members empty. */
void json_release(const struct json_mapping *table, void *target);

/* Adds the members of the struct SOURCE to OBJECT, in the order of TABLE. Returns OBJECT. */
struct json *json_encode(const struct json_mapping *table, const void *source, struct json *object);
