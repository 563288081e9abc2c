/* JSON values as expressions, for where most of the work is to put them together. */
#pragma once

#include "json/json.h"

struct json_member {
	const char *key;
	struct json *value; /* null leaves the member out */
};

/* Takes the values: OBJECT({ "id", json_of_text(id) }, { "size", json_of_count(size) }). */
#define OBJECT(...) json_of_members((const struct json_member[]){ __VA_ARGS__, { 0 } })
struct json *json_of_members(const struct json_member *members);

struct json *json_of_text(const char *text); /* JSON's null for a null TEXT */
struct json *json_of_format(const char *format, ...) PRINTF(1, 2);
struct json *json_of_count(uint64_t number);
struct json *json_of_truth(bool truth);
struct json *json_of_time(uint64_t unix_ms); /* JSON's null for 0 */
/* An array of strings. Those that are null are left out. */
#define TEXTS(...) \
	json_of_texts((const char *const[]){ __VA_ARGS__ }, \
		      sizeof((const char *const[]){ __VA_ARGS__ }) / sizeof(char *))
struct json *json_of_texts(const char *const *texts, size_t count);

/* A copy of a member, or JSON's null for none. */
struct json *json_of_member(const struct json *object, const char *key);

/* Replaces or adds a member, and takes VALUE. A null one only removes. */
void json_put(struct json *object, const char *key, struct json *value);
/* Adds a copy of each member of OTHER, which is merged if both have an object of that name. */
void json_blend(struct json *object, const struct json *other);
/* Orders the children of an array or an object. */
void json_sort(struct json *parent, int (*compare)(const struct json *, const struct json *));
/* Orders the members of every object by their keys. */
void json_sort_keys(struct json *value);
